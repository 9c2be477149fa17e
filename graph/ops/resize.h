// Resize, and Upsample, which becomes one.
#pragma once

#include <vector>

#include "graph/operator.h"

namespace nnmux {

// Resize's attributes.
struct ResizeOptions {
  enum class Filter { kNearest, kLinear, kCubic };
  enum class Coordinates {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kTfHalfPixelForNearest,
    kCrop,
  };
  enum class Rounding { kHalfDown, kHalfUp, kFloor, kCeil };
  enum class Aspect { kStretch, kNotLarger, kNotSmaller };

  Filter filter;
  Coordinates coordinates;
  Rounding rounding;
  Aspect aspect;
  bool antialias;
  bool exclude_outside;
  double cubic_coefficient;
  float extrapolation_value;
};

// What Resize does to one axis.
struct ResizeAxis {
  int64_t input = 1;
  int64_t output = 1;
  // Not always output / input: the output's extent is rounded and the scale is not.
  double scale = 1;
  // The part of the input to crop, as fractions of its extent.
  double crop_begin = 0;
  double crop_end = 1;
};

absl::StatusOr<ResizeOptions> ReadResizeOptions(const Attributes& attributes);

// One entry for each axis of the input. Needs the input's shape, and the other inputs' values.
absl::StatusOr<std::vector<ResizeAxis>> ResolveResize(const Node& node);

void AddResizeOperators(std::vector<Operator>& operators);

}  // namespace nnmux
