#include "backends/ops/udo/border.h"

#include <cstring>
#include <functional>

#include "base/checked.h"

namespace nnmux::ops::udo {
namespace {

// Calls `visit` with an unsigned integer of that size.
template <typename Visit>
void VisitSize(size_t bytes, Visit visit) {
  if (bytes == 1) return visit(uint8_t{});
  if (bytes == 2) return visit(uint16_t{});
  return visit(uint32_t{});
}

// All that lies between the first axis and the last two counts as height.
Extents ExtentsOf(std::span<const int64_t> shape) {
  const size_t rank = shape.size();
  if (rank < 4) return {.depth = ElementCount(shape)};
  return {shape[0], ElementCount(shape.subspan(1, rank - 3)), shape[rank - 2], shape[rank - 1]};
}

}  // namespace

absl::Status VectorMemory::Allocate(size_t bytes) {
  NNMUX_ASSIGN_OR_RETURN(bytes_, AlignedBytes::Allocate(bytes + 2 * kVectorBytes));
  return absl::OkStatus();
}

std::byte* VectorMemory::data() const {
  return bytes_.data() + -reinterpret_cast<uintptr_t>(bytes_.data()) % kVectorBytes;
}

absl::StatusOr<Border> Border::Make(const OpTensor& tensor, const TensorForm& form,
                                    bool is_output) {
  Border border;
  border.model_type_ = tensor.type;
  border.form_ = form;
  Shape& shape = border.shape_ = tensor.shape;
  if (form.is_rank_four && shape.size() > 4) {
    return Unsupported("its shape is ", nnmux::ToString(shape),
                       ", but HexNN's tensors have rank 4");
  }
  border.form_.is_transposed &= shape.size() == 4 || shape.size() == 5;
  if (border.form_.is_transposed) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  while (shape.size() < (form.is_rank_four ? 4 : 1)) shape.insert(shape.begin(), 1);
  border.extents_ = ExtentsOf(shape);
  border.dimensions_.resize(shape.size());
  border.max_dimensions_.resize(shape.size());
  if (form.range && form.range->fixed) border.range = *form.range->fixed;

  Paddings room;
  if (form.is_d32) border.paddings = room = Paddings::Usual(border.extents_);
  if (form.is_d32 && is_output) {
    // The plugin may pad otherwise, within one more vector of each row and one more slice.
    room.right += kWidthMultiple;
    room.back += kSliceDepth;
  }
  border.capacity_ = border.BytesWith(room);
  if (border.capacity_ > UINT32_MAX) {
    return OverLimit("it needs ", border.capacity_, " bytes, but a UDO's sizes have 32 bits");
  }
  return border;
}

int64_t Border::BytesWith(const Paddings& pads) const {
  return SaturatingMultiply(Count(Padded(extents_, pads)), static_cast<int64_t>(element_size()));
}

SnpeUdo_TensorParam_t Border::Describe() {
  std::copy(shape_.begin(), shape_.end(), dimensions_.begin());
  std::copy(shape_.begin(), shape_.end(), max_dimensions_.begin());
  SnpeUdo_TensorParam_t described{.maxDimensions = max_dimensions_.data(),
                                  .currDimensions = dimensions_.data(),
                                  .dataType = SNPE_UDO_DATATYPE_FLOAT_32,
                                  .layout = SNPE_UDO_LAYOUT_NULL};
  if (form_.type == nullptr) return described;
  if (form_.range) described.quantizeParams = {SNPE_UDO_QUANTIZATION_TF, range};
  described.tensorRank = shape_.size();
  described.dataType = form_.type->code;
  described.layout = shape_.size() == 5 ? SNPE_UDO_LAYOUT_NDHWC : SNPE_UDO_LAYOUT_NHWC;
  described.tensorData = data();
  return described;
}

absl::Status Border::CheckUnchanged(const SnpeUdo_TensorParam_t& described) const {
  if (!std::equal(shape_.begin(), shape_.end(), dimensions_.begin())) {
    return absl::InternalError(Cat("the plugin gave it the shape ",
                                   nnmux::ToString(Shape(dimensions_.begin(), dimensions_.end())),
                                   ", expected ", nnmux::ToString(shape_)));
  }
  // HexNN calls all data fixed-point at first, and an operator that writes floats says so.
  const DataType* const type = FindType(described.dataType);
  if (type == nullptr || SizeOf(type->stored) != element_size() ||
      (IsFloat(type->stored) && !IsFloat(model_type_))) {
    return absl::InternalError(Cat(
        "the plugin gave it the type ", type != nullptr ? Cat(type->name) : Cat(described.dataType),
        ", expected ", form_.type->name, " for the model's ", Name(model_type_)));
  }
  return absl::OkStatus();
}

bool Border::IsVerbatim() const {
  return !form_.is_transposed && !form_.is_d32 && element_size() == SizeOf(model_type_);
}

template <typename Model, typename Plugin, typename Convert>
void Border::LoadAs(const std::byte* source, Convert convert) {
  const auto* const from = reinterpret_cast<const Model*>(source);
  auto* const to = reinterpret_cast<Plugin*>(data());
  if (paddings) {
    // An operator that reads past a picture's edge finds real zeros there.
    const uint32_t highest = std::numeric_limits<Plugin>::max();
    const auto zero = static_cast<Plugin>(form_.range ? Levels(range, highest).Quantise(0) : 0);
    std::fill_n(to, capacity_ / sizeof(Plugin), zero);
  }
  ForEachElement(extents_, form_.is_transposed, paddings,
                 [&](int64_t model, int64_t plugin) { to[plugin] = convert(from[model]); });
}

template <typename Model, typename Plugin, typename Convert>
void Border::StoreAs(std::byte* destination, Convert convert) const {
  const auto* const from = reinterpret_cast<const Plugin*>(data());
  auto* const to = reinterpret_cast<Model*>(destination);
  ForEachElement(extents_, form_.is_transposed, paddings,
                 [&](int64_t model, int64_t plugin) { to[model] = convert(from[plugin]); });
}

absl::Status Border::Load(const std::byte* source) {
  if (form_.range && !form_.range->fixed) {
    const auto count = static_cast<size_t>(Count(extents_));
    NNMUX_ASSIGN_OR_RETURN(range, MeasureRange({reinterpret_cast<const float*>(source), count}));
  }
  if (capacity_ == 0) return absl::OkStatus();
  if (IsVerbatim()) {
    std::memcpy(data(), source, capacity_);
  } else if (element_size() == SizeOf(model_type_)) {
    VisitSize(element_size(), [&]<typename T>(T) { LoadAs<T, T>(source, std::identity()); });
  } else if (form_.range) {
    const Levels levels(range, UINT8_MAX);
    LoadAs<float, uint8_t>(source, [&](float value) { return levels.Quantise(value); });
  } else {
    float largest = 0;
    LoadAs<float, uint16_t>(source, [&](float value) {
      if (std::isfinite(value) && std::abs(value) > std::abs(largest)) largest = value;
      return FloatToFloat16(value);
    });
    return CheckFitsHalf(largest);
  }
  return absl::OkStatus();
}

void Border::Store(std::byte* destination) const {
  if (capacity_ == 0) return;
  if (IsVerbatim()) {
    std::memcpy(destination, data(), capacity_);
  } else if (element_size() == SizeOf(model_type_)) {
    VisitSize(element_size(), [&]<typename T>(T) { StoreAs<T, T>(destination, std::identity()); });
  } else if (form_.range) {
    const Levels levels(range, UINT8_MAX);
    StoreAs<float, uint8_t>(destination, [&](uint8_t level) { return levels.Real(level); });
  } else {
    StoreAs<float, uint16_t>(destination, Float16ToFloat);
  }
}

}  // namespace nnmux::ops::udo
