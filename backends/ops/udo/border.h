#pragma once

#include <optional>
#include <vector>

#include "backends/ops/host.h"
#include "backends/ops/udo/d32.h"
#include "backends/ops/udo/settings.h"

namespace nnmux::ops::udo {

// HVX loads and stores whole, aligned vectors of this many bytes.
inline constexpr size_t kVectorBytes = 128;

// Zero-filled memory that starts and ends on a vector's boundary.
class VectorMemory {
 public:
  absl::Status Allocate(size_t bytes);
  std::byte* data() const;
  size_t size() const { return bytes_.size(); }

 private:
  AlignedBytes bytes_;
};

// How an operator wants a tensor.
struct TensorForm {
  // Of the model's element size, or else float16 or fixed8 for its float32. Null if it is left out.
  const DataType* type = nullptr;
  bool is_transposed = false;  // The model has its channels first.
  bool is_rank_four = false;
  bool is_d32 = false;
  std::optional<RangeSetting> range;  // For TF quantisation.
};

// One of a node's tensors in the operator's form, in memory of its own. That never moves, since
// plugins keep pointers to it.
class Border {
 public:
  static absl::StatusOr<Border> Make(const OpTensor& tensor, const TensorForm& form,
                                     bool is_output);
  absl::Status Allocate() { return memory_.Allocate(capacity_); }

  // What the plugin is given, with any changes of its own undone.
  SnpeUdo_TensorParam_t Describe();
  // Refuses an output whose shape or element size the plugin has changed.
  absl::Status CheckUnchanged(const SnpeUdo_TensorParam_t& described) const;

  // These convert from the model's tensor, and to it.
  absl::Status Load(const std::byte* source);
  void Store(std::byte* destination) const;

  const TensorForm& form() const { return form_; }
  const Extents& extents() const { return extents_; }
  std::byte* data() const { return memory_.data(); }
  size_t capacity() const { return capacity_; }
  size_t element_size() const { return form_.type != nullptr ? SizeOf(form_.type->stored) : 0; }
  // With any paddings. It saturates.
  int64_t BytesWith(const Paddings& pads) const;

  std::optional<Paddings> paddings;  // Of D32. The plugin chooses an output's.
  Range range{};

 private:
  Border() = default;
  template <typename Model, typename Plugin, typename Convert>
  void LoadAs(const std::byte* source, Convert convert);
  template <typename Model, typename Plugin, typename Convert>
  void StoreAs(std::byte* destination, Convert convert) const;
  bool IsVerbatim() const;

  ElementType model_type_ = ElementType::kUndefined;
  TensorForm form_;
  Shape shape_;  // The plugin's.
  Extents extents_;
  std::vector<uint32_t> max_dimensions_;
  std::vector<uint32_t> dimensions_;
  size_t capacity_ = 0;
  VectorMemory memory_;
};

}  // namespace nnmux::ops::udo
