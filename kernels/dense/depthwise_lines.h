// A fast path of depthwise convolution: 3x3 kernels, with a stride of 1 or 2.
#pragma once

#include <array>
#include <cstdint>

#include "graph/ops/activation.h"
#include "graph/ops/window.h"

namespace nnmux {

// A few whole lines of the output.
struct DepthwiseLines {
  static constexpr int kMostInputs = 5;

  // The input lines under them, from the top. Padding is a line of zeros.
  std::array<const float*, kMostInputs> inputs;
  float* output = nullptr;
  // [tap][channel]
  const float* weights = nullptr;
  // Optional.
  const float* bias = nullptr;
  int64_t channels = 0;
  int64_t input_width = 0;
  int64_t output_width = 0;
  int64_t pad_left = 0;
  // The clamp.
  float low = 0;
  float high = 0;
};

struct DepthwiseLineFunctions {
  using Function = void (*)(const DepthwiseLines& lines);
  // Null if there is none for this kernel.
  Function one_line = nullptr;
  // Null also where the registers are too few.
  Function two_lines = nullptr;
};

// For a window that is the same along both axes, and lines with this clamp.
DepthwiseLineFunctions BestDepthwiseLineFunctions(const WindowAxis& x, int64_t channels,
                                                  const Activation& clamp);

}  // namespace nnmux
