// Which inputs a pool's windows cover.
#pragma once

#include <algorithm>
#include <limits>

#include "base/checked.h"
#include "graph/ops/pooling.h"

namespace nnmux {

// The taps of one window, along one axis, that fall inside the input.
struct PoolTaps {
  PoolTaps(const WindowAxis& axis, int64_t output) {
    const int64_t start = output * axis.stride - axis.pad_begin;
    const auto taps_before = [&](int64_t position) {
      const int64_t distance = std::max<int64_t>(position - start, 0);
      return std::min(axis.dilation == 1 ? distance : DivideRoundingUp(distance, axis.dilation),
                      axis.kernel);
    };
    const int64_t skipped = taps_before(0);
    count = taps_before(axis.input) - skipped;
    first = count > 0 ? start + skipped * axis.dilation : 0;
    padded_count = taps_before(axis.input + axis.pad_end);
  }

  int64_t first;  // An input position.
  int64_t count;
  int64_t padded_count;  // With those on the padding.
};

// Any pool as a 3-D one.
struct PoolGeometry {
  static absl::StatusOr<PoolGeometry> Of(const Node& node) {
    NNMUX_ASSIGN_OR_RETURN(Window window, PoolWindow(node));
    window.insert(window.begin(), kMostPoolAxes - window.size(), WindowAxis{});
    return PoolGeometry{window[0], window[1], window[2],
                        node.attributes.Int("count_include_pad") != 0};
  }

  int64_t input_pixels() const { return depth.input * height.input * width.input; }

  // The most inputs that one window covers.
  double MostTaps() const {
    double taps = 1;
    for (const WindowAxis* axis : {&depth, &height, &width}) {
      taps *= static_cast<double>(std::clamp<int64_t>(axis->input, 1, axis->kernel));
    }
    return taps;
  }

  // What an average divides by. A window that holds only padding averages to 0.
  float Divisor(const PoolTaps& z, const PoolTaps& y, const PoolTaps& x) const {
    if (!counts_padding)
      return static_cast<float>(std::max<int64_t>(z.count * y.count * x.count, 1));
    return static_cast<float>(z.padded_count * y.padded_count) * static_cast<float>(x.padded_count);
  }

  WindowAxis depth;
  WindowAxis height;
  WindowAxis width;
  bool counts_padding = false;
};

// The maximum of no values.
template <typename T>
inline constexpr T kLowest = std::numeric_limits<T>::has_infinity
                                 ? -std::numeric_limits<T>::infinity()
                                 : std::numeric_limits<T>::lowest();

}  // namespace nnmux
