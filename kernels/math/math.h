// The parts of the math family of kernels.
#pragma once

#include "kernels/registry.h"

namespace nnmux {

void AddElementwiseKernels(Registry& registry);
void AddReductionKernels(Registry& registry);
void AddScanningKernels(Registry& registry);
void AddSoftmaxKernels(Registry& registry);
void AddLayerNormKernels(Registry& registry);

// The integers and floats that C++ has.
inline std::vector<ElementType> NativeNumberTypes() {
  using enum ElementType;
  return {kFloat32, kFloat64, kInt8, kInt16, kInt32, kInt64, kUint8, kUint16, kUint32, kUint64};
}

// Both are NaN if either operand is.
template <typename T>
T Larger(T a, T b) {
  return a < b || b != b ? b : a;  // NOLINT(misc-redundant-expression)
}
template <typename T>
T Smaller(T a, T b) {
  return a > b || b != b ? b : a;  // NOLINT(misc-redundant-expression)
}

// A tensor seen as [outer, length, inner] around one of its axes.
struct AxisView {
  // `axis` has passed the shape rule, and may be negative.
  static AxisView Of(std::span<const int64_t> shape, int64_t axis) {
    const size_t at = axis < 0 ? axis + shape.size() : axis;
    return {ElementCount(shape.first(at)), shape[at], ElementCount(shape.subspan(at + 1))};
  }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

// The most floats that a kernel may pass over a few times in one task: about 100 µs.
inline constexpr int64_t kLongestRow = 1 << 17;

}  // namespace nnmux
