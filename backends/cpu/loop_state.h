#pragma once

#include <span>
#include <vector>

#include "backends/cpu/stage.h"

namespace nnmux {

// The values of one running Loop, in private memory that is kept from run to run.
class LoopState {
 public:
  // `inputs` are the node's. The invariants among them must stay valid until the loop ends.
  absl::Status Begin(const Stage::Loop& loop, std::span<const TensorView> inputs);

  bool Continues() const { return condition_ != 0 && iteration_ < trip_count_; }
  bool HasIterated() const { return iteration_ > 0; }
  // Valid until the next call of a method that is not const.
  std::span<const TensorView> body_inputs() const { return body_inputs_; }
  absl::Status EndIteration(std::span<const TensorView> body_outputs);

  // For a loop that never iterated: the shapes that the body's outputs would have had.
  void SetEmptyScanShapes(std::span<const std::optional<Shape>> body_shapes);
  // Appends the node's outputs.
  void AppendOutputs(std::vector<TensorView>& outputs) const;

  // Of this run, and of all runs so far.
  size_t used_bytes() const;
  size_t reserved_bytes() const;

 private:
  struct OwnedTensor {
    TensorView view() const { return {type, shape, memory.data()}; }
    // Makes room for `shape`, keeping the first `kept` bytes.
    absl::Status Reserve(size_t kept);

    ElementType type = ElementType::kUndefined;
    Shape shape;
    AlignedBytes memory;
  };

  absl::Status Carry(std::span<const TensorView> values);
  absl::Status Stack(const TensorView& slice, OwnedTensor& stack) const;

  const Stage::Loop* loop_ = nullptr;
  int64_t trip_count_ = 0;
  int64_t iteration_ = 0;
  uint8_t condition_ = 0;
  // The body may pass its inputs on in any order, so the next values are gathered beside the
  // current.
  std::vector<OwnedTensor> carried_;
  std::vector<OwnedTensor> next_carried_;
  std::vector<OwnedTensor> scans_;
  std::vector<TensorView> body_inputs_;
};

}  // namespace nnmux
