#include "exec/spinner.h"

#include <sched.h>

#include <chrono>

#include "base/relax.h"

namespace nnmux {
namespace {

// Most waits for another thread's task end within this, and a yield would only delay the next step.
constexpr int64_t kStepWithoutYielding = 15'000;
// Long enough to sit out a run of steps that are too small to share. A wake-up costs 15-50 µs.
constexpr int64_t kLongestWaitForStep = 300'000;
// Covers a client that had to be woken, and that does a little work between calls.
constexpr int64_t kLongestWaitForRequest = 100'000;
// A yield that takes this long gave a time slice to a busy process. Requests cannot wake a thread
// that has yielded, as they can one that sleeps, so it stops yielding for a while.
constexpr int64_t kCrowdedYield = 500'000;
constexpr int64_t kCrowdedFor = 20'000'000;

}  // namespace

int64_t SteadyNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool Spinner::Wait(Expecting expecting) {
  if (expecting == Expecting::kNothing) return false;
  const int64_t now = SteadyNanoseconds();
  if (idle_since_ == 0 || expecting != expecting_) expecting_since_ = now;
  if (idle_since_ == 0) idle_since_ = now;
  expecting_ = expecting;
  // Whole requests come and go with nothing for this thread, as those of a tiny model do.
  if (now - idle_since_ > kLongestWaitForStep + kLongestWaitForRequest) return false;
  const int64_t waited = now - expecting_since_;
  const bool for_step = expecting == Expecting::kStep;
  if (for_step && waited < kStepWithoutYielding) {
    Relax();
    return true;
  }
  if (now < crowded_until_ || waited > (for_step ? kLongestWaitForStep : kLongestWaitForRequest)) {
    return false;
  }
  // The client may need this core to take its result and send the next request.
  sched_yield();
  if (const int64_t after = SteadyNanoseconds(); after - now > kCrowdedYield) {
    crowded_until_ = after + kCrowdedFor;
  }
  return true;
}

}  // namespace nnmux
