// Which inputs each output of a Resize draws on, along one axis.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/ops/resize.h"

namespace nnmux {

struct ResizeTaps {
  // As an output's first position: it lies outside the input, and gets the extrapolation value.
  static constexpr int32_t kOutside = -1;

  int64_t per_output = 1;
  // Both [output, per_output].
  std::vector<int32_t> positions;
  std::vector<float> weights;
};

// The axes that change, in the order in which to resize them.
std::vector<size_t> OrderOfResizePasses(const std::vector<ResizeAxis>& axes);

// Neither extent may be 0.
absl::StatusOr<ResizeTaps> ComputeResizeTaps(const ResizeOptions& options, const ResizeAxis& axis);

// Keys' cubic convolution kernel with coefficient `a`.
double CubicWeight(double distance, double a);

}  // namespace nnmux
