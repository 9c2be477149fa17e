// The kernels that kernels/dense/register.cc lists.
#pragma once

#include <memory>

#include "kernels/dense/method.h"

namespace nnmux {

absl::StatusOr<std::unique_ptr<Method>> MatMulMethod(const Node& node, bool constant_weights);

// For nnmux::Conv, once its groups have been checked against its weights. The first takes any node;
// the others return null for those that they do not suit.
std::unique_ptr<Method> DirectConvMethod(const Node& node);
std::unique_ptr<Method> DepthwiseMethod(const Node& node);
std::unique_ptr<Method> FirstLayerMethod(const Node& node);
std::unique_ptr<Method> StridedWinogradMethod(const Node& node);
std::unique_ptr<Method> WinogradMethod(const Node& node);

// Whether a 1-D convolution with such weights gets Winograd tiles of ten points, and whether `conv`
// will use them. Only then may it have an "input_leak" in (0, 1), the slope of a LeakyRelu that is
// applied to its input.
bool SuitsLongTiles(const Shape& weights);
bool RunsInLongTiles(const Node& conv);

inline bool NoneAbove(const Ints& values, int64_t most) {
  return std::all_of(values.begin(), values.end(), [&](int64_t value) { return value <= most; });
}

absl::StatusOr<Work> ResizePlainMatMul(const Node& node, const Environment& environment);
absl::StatusOr<Work> ResizeOverlapAdd(const Node& node, const Environment& environment);
absl::StatusOr<Work> ResizeAttention(const Node& node, const Environment& environment);

}  // namespace nnmux
