// The fast path of depthwise convolution: square kernels of 3 or 5, with a stride of 1 or 2.
#pragma once

#include <array>
#include <cstdint>

namespace nnmux {

// A few whole lines of the output.
struct DepthwiseLines {
  static constexpr int kMostInputs = 8;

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

DepthwiseLineFunctions BestDepthwiseLineFunctions(int64_t kernel, int64_t stride, int64_t channels);

}  // namespace nnmux
