// GridSample and RoiAlign, which read an image at coordinates that are data.
#pragma once

#include <vector>

#include "graph/operator.h"

namespace nnmux {

struct GridSampleOptions {
  enum class Filter { kLinear, kNearest, kCubic };
  enum class Padding { kZeros, kBorder, kReflection };
  static constexpr size_t kMostAxes = 3;

  Filter filter;
  Padding padding;
  bool align_corners;
};

struct RoiAlignOptions {
  enum class Pooling { kAverage, kMax };
  enum class Coordinates { kHalfPixel, kOutputHalfPixel };
  // For each axis of a bin. Samples that the boxes' sizes call for are held to it too.
  static constexpr int64_t kMostSamples = 256;

  Pooling pooling;
  Coordinates coordinates;
  // 0 for about one sample for each pixel.
  int64_t sampling_ratio;
  float spatial_scale;
};

absl::StatusOr<GridSampleOptions> ReadGridSampleOptions(const Attributes& attributes);
absl::StatusOr<RoiAlignOptions> ReadRoiAlignOptions(const Attributes& attributes);

void AddSamplingOperators(std::vector<Operator>& operators);

}  // namespace nnmux
