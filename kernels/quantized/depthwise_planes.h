// Depthwise convolution with any window.
//
// For a piece of an output row, the input rows under the window are first interleaved, so that each
// lane holds one column's levels of one channel from two or four rows: a band. A stride is taken
// out on the way, by making one plane for each set of taps that see the same columns.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/quantized/depthwise.h"

namespace nnmux::quantized {

struct PlanePlan : DepthwiseLayer {
  // Pixel i of a plane is input column `i * stride + origin`, which is inside the image for i in
  // [first_inside, end_inside).
  struct Plane {
    int64_t origin;
    int64_t first_inside;
    int64_t end_inside;
    // How many pixels more than the output's its taps read.
    int64_t overhang;
  };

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

// Computes pieces [begin, end), counted through the whole output.
using PlaneRoutine = void (*)(const PlanePlan& plan, const Task& task, int64_t begin, int64_t end);

PlaneRoutine FindPlaneRoutine(LaneForm form);

}  // namespace nnmux::quantized
