// Quantised depthwise convolution, on the same dot products as the matrix product.
//
// For a piece of an output row, the input rows under the window are first interleaved, so that each
// lane holds one column's levels of one channel from two or four rows: a band. A 3x3 window is then
// three products of quads. Pixels and channels are one flat sequence of lanes, with the weights
// repeating, so narrow images fill their vectors too. A stride is taken out by the interleaving,
// which makes one plane for each set of taps that see the same columns.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/quantized/weights.h"

namespace nnmux::quantized {

struct DepthwisePlan {
  // Pixel i of a plane is input column `i * stride + origin`, which is inside the image for i in
  // [first_inside, end_inside).
  struct Plane {
    int64_t origin;
    int64_t first_inside;
    int64_t end_inside;
    // How many pixels more than the output's its taps read.
    int64_t overhang;
  };

  Image image;
  InputLevels input;
  OutputLevels output;

  // Each ChannelTerm, and then the weights by band and column of the window. Each array runs on
  // past the last channel, from the first again, so that four vectors may start at any channel.
  const int32_t* packed;
  int64_t packed_stride;

  int64_t bands;
  std::vector<Plane> planes;
  // Lanes from one plane to the next, in a task's memory. They lie by band and then by plane.
  int64_t plane_stride;
  // Where each array of weights finds its levels there.
  std::vector<int64_t> tap_offsets;

  // A piece has up to this many pixels, and is worked through this many channels at a time.
  int64_t piece_pixels;
  int64_t row_pieces;
  int64_t slice_channels;
  // When a slice has all the channels: the bytes of output after which vectors and channels line up
  // again.
  int64_t period;
};

// For one SIMD target and lane form.
struct DepthwiseRoutines {
  LaneForm form;
  int64_t vector_bytes;
  // Computes pieces [begin, end), counted through the whole output.
  void (*convolve)(const DepthwisePlan& plan, const Task& task, int64_t begin, int64_t end);
};

DepthwiseRoutines FindDepthwiseRoutines(bool weights_fit_bytes);

}  // namespace nnmux::quantized
