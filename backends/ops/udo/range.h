// The "TF" quantisation of UDOs: unsigned levels, evenly spaced from one real value to another.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

#include "backends/ops/udo/snpe_udo.h"
#include "base/status.h"

namespace nnmux::ops::udo {

using Range = SnpeUdo_TFQuantize_t;

// Both ends are finite, and the first is the lower.
bool IsValid(const Range& range);

// A range of 256 levels that holds all of `values`, and has a level for exactly 0. Fails if one of
// them is not finite.
absl::StatusOr<Range> MeasureRange(std::span<const float> values);

// Fails if `value` is finite, and would be infinite as a half float.
absl::Status CheckFitsHalf(float value);

class Levels {
 public:
  Levels(const Range& range, uint32_t highest)
      : least_(range.minValue), step_((range.maxValue - least_) / highest), highest_(highest) {}

  // The nearest level. NaN gives the lowest.
  uint32_t Quantise(float value) const {
    const double level = (value - least_) / step_;
    return level > 0 ? static_cast<uint32_t>(std::lrint(std::min(level, highest_))) : 0;
  }
  float Real(uint32_t level) const { return static_cast<float>(least_ + level * step_); }

 private:
  double least_;
  double step_;
  double highest_;
};

}  // namespace nnmux::ops::udo
