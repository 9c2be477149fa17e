// A fast path of depthwise convolution, and of groups that are narrower than a vector.
#pragma once

#include "graph/ops/window.h"
#include "kernels/dense/matrix.h"

namespace nnmux {

// Some whole lines of one image's output. The pointers are those of the image's first pixel.
struct DepthwiseStrips {
  Range rows;
  const float* input = nullptr;
  float* output = nullptr;
  // [tap][input of the group][channel]
  const float* weights = nullptr;
  // Both optional.
  const float* bias = nullptr;
  const float* residual = nullptr;
  int64_t channels = 0;
  // Of a group, in and out.
  int64_t group_channels = 1;
  WindowAxis y;
  WindowAxis x;
  Activation activation;
};

using DepthwiseStripFunction = void (*)(const DepthwiseStrips& job);

// For a window that is the same along both axes. Null if there is none.
DepthwiseStripFunction BestDepthwiseStripFunction(const WindowAxis& x, int64_t channels,
                                                  int64_t group_channels);

}  // namespace nnmux
