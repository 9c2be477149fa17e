// Quantised depthwise convolution, on the same dot products as the matrix product: each lane holds
// two or four taps of one channel. Pixels and channels are one flat sequence of lanes, with the
// weights repeating, so narrow images fill their vectors too.
#pragma once

#include <cstdint>

#include "kernels/quantized/weights.h"

namespace nnmux::quantized {

struct DepthwiseLayer {
  Image image;
  InputLevels input;
  OutputLevels output;
  LaneFormat format;
  // Whether each weight is stored as the sum of two bytes, in arrays that follow each other. With
  // quads that is faster than pairs. Only for a 3x3 window.
  bool split;

  // Each ChannelTerm, and then the weights. Each array runs on past the last channel, from the
  // first again, so that four vectors may start at any channel.
  const int32_t* packed;
  int64_t packed_stride;
};

// For any window. Its lanes run down the window's columns, and its arrays of weights lie by band of
// rows and then by column.
Work ConvolvePlanes(const DepthwiseLayer& layer, const Environment& environment);

// For a 3x3 window with a vertical stride of 1 or 2 and no vertical dilation. Its lanes run along
// the window's rows, and its arrays of weights lie by row.
Work Convolve3x3(const DepthwiseLayer& layer, const Environment& environment);

}  // namespace nnmux::quantized
