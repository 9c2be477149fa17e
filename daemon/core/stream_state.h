#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/backend.h"
#include "base/aligned_bytes.h"
#include "daemon/core/quota.h"
#include "daemon/models/model_store.h"

namespace nnmux {

// An output to feed back to an input, as a client states it. Nothing in it has been checked.
struct FeedbackArgument {
  std::string_view output;
  std::string_view input;
  std::span<const int64_t> shape;  // Empty for the one that the model fixes.
};

// The tensors that a stream carries from each run to the next: those that its client asked for, and
// the model's own. A run reads one copy and writes another, so one that fails changes nothing.
// The const methods are thread-safe; the others need the stream's lock.
class StreamState {
 public:
  // The ports of one direction that are left to the client, and their positions in a Request.
  struct Ports {
    std::vector<Port> ports;
    std::vector<size_t> places;
  };

  static absl::StatusOr<StreamState> Create(const CompiledModel& model,
                                            std::span<const FeedbackArgument> feedback,
                                            Charge charge);

  const Ports& inputs() const { return inputs_; }
  const Ports& outputs() const { return outputs_; }

  // The shapes of all a Request's inputs, from those of the client's.
  std::vector<Shape> AllInputShapes(std::span<const Shape> given) const;
  // These refuse an output whose shape is not that of the input that it becomes.
  absl::Status CheckShapes(const Plan& plan) const;
  absl::Status CheckShapes(const Request& finished) const;

  // Points the request's other ports at the state.
  void Attach(Request& request);
  // Takes what the request wrote as the state, unless there has been a reset since Attach().
  void Commit();
  void Reset();

 private:
  struct Tensor {
    size_t input;
    size_t output;
    std::string label;
    Shape shape;
    size_t bytes;
    size_t offset = 0;
  };
  // The copies of the state. The first is never written again, so a reset copies nothing.
  enum Copy { kInitial, kFirst, kSecond, kCopies };

  explicit StreamState(Charge charge) : charge_(std::move(charge)) {}

  absl::Status AddFeedback(const CompiledModel& model, const FeedbackArgument& feedback);
  absl::Status Allocate();
  static absl::Status CheckShape(const Tensor& tensor, const Shape& shape);
  std::byte* Data(Copy copy, const Tensor& tensor) const {
    return memory_.data() + copy * copy_bytes_ + tensor.offset;
  }

  Charge charge_;
  Ports inputs_;
  Ports outputs_;
  std::vector<Tensor> tensors_;
  AlignedBytes memory_;
  size_t copy_bytes_ = 0;
  Copy current_ = kInitial;
  Copy written_ = kInitial;
};

}  // namespace nnmux
