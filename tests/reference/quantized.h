// Quantised operators, one element at a time.
#pragma once

#include <string>
#include <vector>

#include "graph/tensor.h"

namespace nnmux::reference {

// A window over the last two axes of [N, C, H, W].
struct QuantizedWindow {
  Ints kernel = {1, 1};
  Ints strides = {1, 1};
  Ints dilations = {1, 1};
  Ints pads = {0, 0, 0, 0};
};

// The float64 sums of (input - input_zero) * (weights - weight_zeros[channel]), which are exact.
Tensor IntegerConv(const Tensor& input, int input_zero, const Tensor& weights,
                   const std::vector<int>& weight_zeros, const QuantizedWindow& window);

// The float64 means of (input - zero).
Tensor IntegerAveragePool(const Tensor& input, int zero, const QuantizedWindow& window,
                          bool count_padding);

// Empty if `actual` has the shape of `unrounded` and each level is a nearest integer to it, after
// clamping; else what differs. Near a tie either neighbour will do, since kernels scale in float32.
std::string RoundingDifference(const Tensor& actual, const Tensor& unrounded, int least, int most);

}  // namespace nnmux::reference
