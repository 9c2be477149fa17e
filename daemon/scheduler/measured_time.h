#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace nnmux {

// How long one model holds a core of a device, learnt from its latest runs.
class MeasuredTime {
 public:
  void Record(int64_t nanoseconds);

  // A time that nearly every run stays within; nothing before the first.
  std::optional<int64_t> estimate() const { return estimate_; }

 private:
  // A second of a camera's frames: enough to hold the usual spread, and to follow a device that
  // slows down as it warms up.
  std::array<int64_t, 32> latest_ = {};
  size_t count_ = 0;
  std::optional<int64_t> estimate_;
};

}  // namespace nnmux
