// A model whose runs last as long as one likes, and read their client's memory all the while.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

namespace nnmux::testing {

// y = trips * x, by adding x in a loop.
std::string SummingModel();

// Its tensors, as they lie in one buffer.
struct Summing {
  static constexpr int64_t kEndless = INT64_MAX;
  static constexpr int64_t kWidth = 4096;

  void Prepare(int64_t new_trips) {
    trips = new_trips;
    std::fill_n(x, kWidth, 2.0f);
    std::fill_n(y, kWidth, -1.0f);
  }
  bool IsRight() const { return HasOnly(2 * static_cast<float>(trips)); }
  bool IsUnwritten() const { return HasOnly(-1); }
  bool HasOnly(float value) const { return std::count(y, y + kWidth, value) == kWidth; }

  int64_t trips;
  float x[kWidth];
  float y[kWidth];
};

}  // namespace nnmux::testing
