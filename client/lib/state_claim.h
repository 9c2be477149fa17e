#pragma once

#include <atomic>
#include <cstdint>

#include "base/status.h"

namespace nnmux::client {

// Remembers which session a stream's state lives in, so that no run in a later one starts afresh
// unless the program asked for that. Thread-safe and lock-free.
class StateClaim {
 public:
  // `reset` is the literal name of the call that renews it.
  explicit StateClaim(const char* reset) : reset_(reset) {}

  // Before each run. The first takes the claim, so a stream that never ran has nothing to lose.
  absl::Status Check(uint64_t session) {
    uint64_t home = session_.load(std::memory_order_acquire);
    if (home == 0 && session_.compare_exchange_strong(home, session)) return absl::OkStatus();
    // A run in an earlier session fails by itself.
    if (home >= session) return absl::OkStatus();
    return absl::DataLossError(Cat("the stream's state was lost when the daemon restarted; ",
                                   reset_, " starts it from the beginning"));
  }

  // The program has reset the state in `session`.
  void Renew(uint64_t session) {
    uint64_t home = session_;
    while (home != 0 && home < session && !session_.compare_exchange_weak(home, session)) {
    }
  }

 private:
  const char* const reset_;
  std::atomic<uint64_t> session_ = 0;
};

}  // namespace nnmux::client
