#pragma once

#include <algorithm>
#include <cstdint>

namespace nnmux {

// Device time that refills at a fixed rate, up to a limit, and can be overdrawn.
class Budget {
 public:
  // `rate` is device time for each nanosecond.
  Budget(double rate, int64_t limit) : rate_(rate), limit_(limit), left_(limit) {}

  // For one core's work that has just ended.
  void Spend(int64_t device_time, int64_t now) {
    // The limit holds for what was saved up before the work, and not for the refill during it.
    const int64_t begin = std::max(now - device_time, updated_);
    left_ = std::min(Unlimited(begin), limit_);
    updated_ = begin;
    left_ = Unlimited(now) - device_time;
    updated_ = now;
  }

  // When it is next above zero; `now` if it is already.
  int64_t AvailableAt(int64_t now) const {
    const int64_t left = Unlimited(now);
    return left > 0 ? now : now + 1 + static_cast<int64_t>(static_cast<double>(-left) / rate_);
  }

 private:
  int64_t Unlimited(int64_t now) const {
    return left_ + static_cast<int64_t>(rate_ * static_cast<double>(now - updated_));
  }

  double rate_;
  int64_t limit_;
  int64_t left_;
  int64_t updated_ = 0;
};

}  // namespace nnmux
