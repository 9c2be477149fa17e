#include "base/shape.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/checked.h"

namespace nnmux {

absl::Status CheckShape(ElementType type, std::span<const int64_t> shape) {
  if (shape.size() > kMaxRank) {
    return OverLimit("rank ", shape.size(), " is over the limit of ", kMaxRank);
  }
  int64_t bytes = std::max<int64_t>(static_cast<int64_t>(SizeOf(type)), 1);
  for (const int64_t extent : shape) {
    if (extent < 0) return Invalid("shape ", ToString(shape), " has a negative extent");
    bytes = SaturatingMultiply(bytes, std::max<int64_t>(extent, 1));
  }
  if (bytes > kMaxTensorBytes) {
    return OverLimit(Name(type), ToString(shape), " is over the limit of ", kMaxTensorBytes >> 30,
                     " GiB for a tensor");
  }
  return absl::OkStatus();
}

Ints RowMajorStrides(std::span<const int64_t> shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

std::string ToString(std::span<const int64_t> shape) {
  constexpr size_t kLongest = 64;
  const auto shown = shape.first(std::min(shape.size(), kLongest));
  return Cat("[", absl::StrJoin(shown, ","), shape.size() > kLongest ? ",...]" : "]");
}

absl::StatusOr<Shape> Broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& extent = result[result.size() - shorter.size() + axis];
    if (extent == 1) {
      extent = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != extent) {
      return Invalid("shapes ", ToString(a), " and ", ToString(b), " do not broadcast");
    }
  }
  return result;
}

absl::StatusOr<int> NormalizeAxis(int64_t axis, size_t rank) {
  const auto signed_rank = static_cast<int64_t>(rank);
  if (axis < -signed_rank || axis >= signed_rank) {
    return Invalid("axis ", axis, " is out of range for rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + signed_rank : axis);
}

}  // namespace nnmux
