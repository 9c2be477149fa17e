// The sliding window of convolutions and pools.
#pragma once

#include <span>
#include <vector>

#include "graph/operator.h"

namespace nnmux {

// One spatial axis, with automatic padding resolved. Output `o`, tap `k` reads input
// `o * stride + k * dilation - pad_begin`.
struct WindowAxis {
  int64_t span() const { return (kernel - 1) * dilation + 1; }

  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;  // With ceil_mode, the last window may reach past it.
};

using Window = std::vector<WindowAxis>;

// `extra` and auto_pad, dilations, kernel_shape, pads and strides.
std::vector<Operator::AttributeSpec> WindowAttributes(std::vector<Operator::AttributeSpec> extra);

// Checks those attributes and ceil_mode against the input's and the kernel's spatial extents.
// Every number in the result, the span too, is below 2^32.
absl::StatusOr<Window> ResolveWindow(const Attributes& attributes, std::span<const int64_t> input,
                                     std::span<const int64_t> kernel);

}  // namespace nnmux
