#include "kernels/spatial/resize_taps.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/growth.h"

namespace nnmux {
namespace {

using Coordinates = ResizeOptions::Coordinates;
using Filter = ResizeOptions::Filter;
using Rounding = ResizeOptions::Rounding;

// Holds an axis's table to 32 MiB.
constexpr int64_t kMostTaps = 1 << 22;

// Where in the input `output` lies.
double Coordinate(const ResizeOptions& options, const ResizeAxis& axis, int64_t output) {
  const auto x = static_cast<double>(output);
  const auto last_input = static_cast<double>(axis.input - 1);
  const auto last_output = static_cast<double>(axis.output - 1);
  // Scales are floats, so 1 / 0.33333334f falls just short of 3. Where that would pick another
  // pixel, quotients are rounded to float, as far as float can tell half pixels apart.
  const auto divide = [&](double dividend, double divisor) {
    const double quotient = dividend / divisor;
    const bool rounds = options.filter == Filter::kNearest && quotient < (1 << 22);
    return rounds ? static_cast<float>(quotient) : quotient;
  };
  const double half_pixel = divide(x + 0.5, axis.scale) - 0.5;
  switch (options.coordinates) {
    case Coordinates::kHalfPixel:
      return half_pixel;
    case Coordinates::kHalfPixelSymmetric:
      return half_pixel + (last_input + 1 - divide(last_output + 1, axis.scale)) / 2;
    case Coordinates::kPytorchHalfPixel:
      return axis.output > 1 ? half_pixel : 0;
    case Coordinates::kAlignCorners:
      return axis.output > 1 ? x * last_input / last_output : 0;
    case Coordinates::kAsymmetric:
      return divide(x, axis.scale);
    case Coordinates::kTfHalfPixelForNearest:
      return half_pixel + 0.5;
    case Coordinates::kCrop:
      if (axis.output == 1) return (axis.crop_begin + axis.crop_end) / 2 * last_input;
      // Dividing last keeps a point that lies on the border from being rounded past it.
      return axis.crop_begin * last_input +
             x * (axis.crop_end - axis.crop_begin) * last_input / last_output;
  }
  return 0;
}

double RoundToPixel(Rounding rounding, double coordinate) {
  switch (rounding) {
    case Rounding::kHalfDown:
      return std::ceil(coordinate - 0.5);
    case Rounding::kHalfUp:
      return std::floor(coordinate + 0.5);
    case Rounding::kFloor:
      return std::floor(coordinate);
    case Rounding::kCeil:
      return std::ceil(coordinate);
  }
  return 0;
}

double Weight(const ResizeOptions& options, double distance) {
  if (options.filter == Filter::kCubic) return CubicWeight(distance, options.cubic_coefficient);
  return std::max(1 - std::abs(distance), 0.0);
}

bool Changes(const ResizeAxis& axis) {
  return axis.input != axis.output || axis.scale != 1 || axis.crop_begin != 0 || axis.crop_end != 1;
}

}  // namespace

// Axes that shrink go first, so that nothing in between is larger than both ends. Inner axes
// vectorise worst, so they go where the tensor is smallest.
std::vector<size_t> OrderOfResizePasses(const std::vector<ResizeAxis>& axes) {
  std::vector<size_t> order;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].output < axes[axis].input) order.push_back(axis);
  }
  for (size_t axis = axes.size(); axis-- > 0;) {
    if (axes[axis].output >= axes[axis].input && Changes(axes[axis])) order.push_back(axis);
  }
  return order;
}

double CubicWeight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

absl::StatusOr<ResizeTaps> ComputeResizeTaps(const ResizeOptions& options, const ResizeAxis& axis) {
  const bool nearest = options.filter == Filter::kNearest;
  // Antialiasing stretches the filter over as many inputs as one output stands for.
  const double shrink = options.antialias ? std::min(axis.scale, 1.0) : 1;
  const auto reach =
      static_cast<int64_t>(std::ceil((options.filter == Filter::kCubic ? 2 : 1) / shrink));
  ResizeTaps taps{.per_output = nearest ? 1 : 2 * reach};
  if (axis.output > kMostTaps / taps.per_output ||
      axis.input > std::numeric_limits<int32_t>::max()) {
    return OverLimit("resizing an extent of ", axis.input, " to ", axis.output, " with ",
                     taps.per_output, " taps each is over the limit of ", kMostTaps, " taps");
  }
  taps.positions.resize(axis.output * taps.per_output);
  taps.weights.resize(taps.positions.size());
  GrowthLimit::Count(taps.positions.size() * (sizeof(int32_t) + sizeof(float)));

  const auto last = static_cast<double>(axis.input - 1);
  const auto is_inside = [&](double position) { return position >= 0 && position <= last; };
  const auto clamped = [&](double position) {
    return static_cast<int32_t>(std::clamp(position, 0.0, last));
  };
  for (int64_t output = 0; output < axis.output; ++output) {
    int32_t* positions = &taps.positions[output * taps.per_output];
    float* weights = &taps.weights[output * taps.per_output];
    const double center = Coordinate(options, axis, output);
    if (options.coordinates == Coordinates::kCrop && !is_inside(center)) {
      positions[0] = ResizeTaps::kOutside;
    } else if (nearest) {
      positions[0] = clamped(RoundToPixel(options.rounding, center));
    } else {
      double sum = 0;
      for (int64_t tap = 0; tap < taps.per_output; ++tap) {
        const double position = std::floor(center) + static_cast<double>(tap + 1 - reach);
        positions[tap] = clamped(position);
        if (options.exclude_outside && !is_inside(position)) continue;
        weights[tap] = static_cast<float>(Weight(options, (position - center) * shrink));
        sum += weights[tap];
      }
      for (int64_t tap = 0; tap < taps.per_output && sum != 0; ++tap) {
        weights[tap] = static_cast<float>(weights[tap] / sum);
      }
    }
  }
  return taps;
}

}  // namespace nnmux
