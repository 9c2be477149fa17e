#include "backends/ops/udo/range.h"

#include <limits>

namespace nnmux::ops::udo {

bool IsValid(const Range& range) {
  return std::isfinite(range.minValue) && std::isfinite(range.maxValue) &&
         range.minValue < range.maxValue;
}

absl::Status CheckFitsHalf(float value) {
  constexpr float kRoundsToInfinity = 65520;
  if (!std::isfinite(value) || std::abs(value) < kRoundsToInfinity) return absl::OkStatus();
  return Invalid("it holds ", value, ", but the operator takes half floats, which end at 65504");
}

absl::StatusOr<Range> MeasureRange(std::span<const float> values) {
  // Beyond this the range's width, which a plugin computes as a float, would overflow.
  constexpr float kLargest = std::numeric_limits<float>::max() / 4;
  float least = 0;
  float most = 0;
  for (const float value : values) {
    if (!(std::abs(value) <= kLargest)) {
      return Invalid("it holds ", value, ", which no range of quantisation can hold");
    }
    least = std::min(least, value);
    most = std::max(most, value);
  }
  // Moving the levels so that one falls on 0 costs up to a step. No step may be subnormal.
  const int steps = least < 0 && most > 0 ? 254 : 255;
  const float step =
      std::max((most - least) / static_cast<float>(steps), std::numeric_limits<float>::min());
  const float zero = std::min(std::ceil(-least / step), 255.0F);
  return Range{-zero * step, (255 - zero) * step};
}

}  // namespace nnmux::ops::udo
