// The transforms of kernels/dense/strided_winograd.cc, which explains them.
#pragma once

#include "kernels/dense/winograd_transforms.h"

namespace nnmux {

struct StridedWinogradFunctions {
  // From 5x5 pixels to as many values.
  void (*transform_input)(const float* image, const TilePixels& pixels, const TilePoints& values);
  // From 3x3 sums to 2x2 pixels.
  void (*transform_output)(const TilePoints& sums, const TilePixels& pixels,
                           const TileOutput& output);
};

StridedWinogradFunctions BestStridedWinogradFunctions();

}  // namespace nnmux
