#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/element_type.h"
#include "base/status.h"

namespace nnmux {

using Ints = std::vector<int64_t>;

// The extents of a dense row-major tensor, all known. Empty for a scalar.
using Shape = Ints;

inline constexpr int kMaxRank = 16;
inline constexpr int64_t kMaxTensorBytes = int64_t{4} << 30;

// Refuses negative extents, and ranks and sizes past the limits. Zero extents count as 1 here, so
// that no product of a checked shape's extents can overflow.
absl::Status CheckShape(ElementType type, std::span<const int64_t> shape);

// These need a shape that passed CheckShape(), or part of one.
inline int64_t ElementCount(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}
inline size_t ByteSize(ElementType type, std::span<const int64_t> shape) {
  return static_cast<size_t>(ElementCount(shape)) * SizeOf(type);
}
// In elements.
Ints RowMajorStrides(std::span<const int64_t> shape);

// "[1,3,224,224]"
std::string ToString(std::span<const int64_t> shape);

// NumPy's broadcasting of two shapes.
absl::StatusOr<Shape> Broadcast(const Shape& a, const Shape& b);

// Maps an axis in [-rank, rank) to [0, rank).
absl::StatusOr<int> NormalizeAxis(int64_t axis, size_t rank);

}  // namespace nnmux
