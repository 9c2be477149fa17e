// Whether a blocking call should spin for its result before it sleeps. A sleep costs 15-50 µs to
// wake from, but a spinning client may hold the core that a thread of the daemon needs.
#pragma once

#include <cstdint>

namespace nnmux::client {

// What the ring said of a binding's last run.
struct LastRun {
  int64_t duration_ns = INT64_MAX;  // From submitted to finished; this until there has been one.
  int cpu = -1;                     // Negative if its threads may be on any.
  bool core_is_free = false;
};

struct Spin {
  int64_t nanoseconds = 0;
  bool yielding = false;  // The daemon's thread is probably on this CPU, and must be let in.
};

inline Spin PlanSpin(const LastRun& last, bool daemon_was_awake, int own_cpu) {
  // A run this short is planned for one thread, or gains less from another than a sleep costs.
  constexpr int64_t kShortRun = 40'000;
  // Past this, a wake-up is a few per cent of the call, and not worth a core's power.
  constexpr int64_t kLongestRun = 1'500'000;
  // Allows for the daemon being in the middle of something else.
  constexpr int64_t kSlack = 25'000;

  // If the daemon had gone to sleep, calls are not coming back to back.
  if (!daemon_was_awake) return {};
  const bool same_cpu = last.cpu == own_cpu;
  const bool pays = last.duration_ns <= kShortRun ||
                    (last.core_is_free && !same_cpu && last.duration_ns <= kLongestRun);
  if (!pays) return {};
  return {last.duration_ns + last.duration_ns / 4 + kSlack, same_cpu || last.cpu < 0};
}

}  // namespace nnmux::client
