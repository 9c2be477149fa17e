// The parts that a 3x3 depthwise convolution is cut into, and where each finds its input.
#pragma once

#include <cstdint>

#include "kernels/quantized/depthwise.h"

namespace nnmux::quantized {

// A patch reads two rows more than it writes, so taller ones waste less. But it is read a column at
// a time, and the rows of some images all fall in one set of the cache.
inline constexpr int64_t kMostPatchRows = 14;

// A rectangle of one image's output.
struct Patch {
  int64_t image;
  int64_t first_row;
  int64_t rows;
  int64_t first_pixel;
  int64_t pixels;
  // Whether another thread may be at work just above it, or just below.
  bool shares_top = false;
  bool shares_bottom = false;
};

// The input rows under a patch, from the top. Each can be read from kAlignment bytes before its
// start to as many past its end. Rows of padding, those at the ends of the tensor, and those that
// another thread reads too, are in the task's own memory.
struct PatchRows {
  static constexpr int64_t kMostRows = 2 * kMostPatchRows + 1;

  // The memory for patches that are up to `pixels` wide.
  static size_t LocalBytes(const Image& image, int64_t pixels);

  PatchRows(const DepthwiseLayer& layer, const Patch& patch, const uint8_t* input, uint8_t* memory);

  // The part of the image's rows that they stand for.
  int64_t first;
  int64_t bytes;
  // The last comes twice, for a reader that loads ahead.
  const uint8_t* starts[kMostRows + 1];
};

}  // namespace nnmux::quantized
