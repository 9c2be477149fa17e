#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "daemon/scheduler/scheduler.h"

namespace nnmux {

// The share of a device that realtime work may take.
inline constexpr double kRealtimeCap = 0.9;

// Rounded, for messages.
double Milliseconds(int64_t nanoseconds);

// Decides whether a periodic realtime stream fits on a device beside those it has. Thread-safe.
class Admission {
 public:
  explicit Admission(int cores) : cores_(cores) {}

  // `cost` is a frame's device time, and `latency` how long it takes with the device to itself. The
  // share is promised for as long as the result lives. RESOURCE_EXHAUSTED gives the figures.
  absl::StatusOr<std::shared_ptr<Reservation>> Admit(int64_t period, int64_t cost, int64_t latency);

  // The share of the device that is promised, from 0 to kRealtimeCap.
  double Reserved() const;

 private:
  double ShareOf(int64_t period, int64_t cost) const;
  double ReservedLocked() const;

  const int cores_;
  mutable std::mutex mutex_;
  std::vector<std::weak_ptr<Reservation>> streams_;
};

}  // namespace nnmux
