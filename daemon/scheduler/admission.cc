#include "daemon/scheduler/admission.h"

#include <cmath>

namespace nnmux {
namespace {

// Frames that may come in a bunch, after a hiccup in the client, and still count as punctual.
constexpr int kBurstFrames = 3;

int64_t Percent(double share) { return std::llround(100 * share); }

}  // namespace

double Milliseconds(int64_t nanoseconds) {
  return std::round(static_cast<double>(nanoseconds) / 1e4) / 100;
}

absl::StatusOr<std::shared_ptr<Reservation>> Admission::Admit(int64_t period, int64_t cost,
                                                              int64_t latency) {
  if (period <= 0) return Invalid("the period is ", period, " ns, expected more than 0");
  if (latency > period) {
    return OverLimit("the stream does not fit: a frame takes ", Milliseconds(latency),
                     " ms, and its period is ", Milliseconds(period), " ms");
  }
  const std::lock_guard lock(mutex_);
  const double reserved = ReservedLocked();
  const double share = ShareOf(period, cost);
  if (reserved + share > kRealtimeCap) {
    return OverLimit("the stream does not fit: it needs ", Percent(share),
                     "% of the device, other streams have ", Percent(reserved),
                     "%, and realtime work may take ", Percent(kRealtimeCap), "%");
  }
  cost = std::max<int64_t>(cost, 1);
  auto stream = std::make_shared<Reservation>(
      Reservation{period, cost, Budget(ShareOf(period, cost) * cores_, kBurstFrames * cost)});
  std::erase_if(streams_, [](const auto& other) { return other.expired(); });
  streams_.push_back(stream);
  return stream;
}

double Admission::Reserved() const {
  const std::lock_guard lock(mutex_);
  return ReservedLocked();
}

double Admission::ShareOf(int64_t period, int64_t cost) const {
  return static_cast<double>(cost) / static_cast<double>(period) / cores_;
}

double Admission::ReservedLocked() const {
  double reserved = 0;
  for (const auto& weak : streams_) {
    if (const auto stream = weak.lock()) reserved += ShareOf(stream->period, stream->cost);
  }
  return reserved;
}

}  // namespace nnmux
