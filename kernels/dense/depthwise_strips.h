// A fast path of depthwise convolution: square kernels of 5 or 7, with a stride of 1 or 2.
#pragma once

#include "graph/ops/window.h"
#include "kernels/dense/matrix.h"

namespace nnmux {

// Some whole lines of one image's output. The pointers are those of the image's first pixel.
struct DepthwiseStrips {
  Range rows;
  const float* input = nullptr;
  float* output = nullptr;
  // [tap][channel]
  const float* weights = nullptr;
  // Both optional.
  const float* bias = nullptr;
  const float* residual = nullptr;
  int64_t channels = 0;
  WindowAxis y;
  WindowAxis x;
  Activation activation;
};

using DepthwiseStripFunction = void (*)(const DepthwiseStrips& job);

// For a window that is the same along both axes, without dilation. Null if there is none.
DepthwiseStripFunction BestDepthwiseStripFunction(const WindowAxis& x, int64_t channels);

}  // namespace nnmux
