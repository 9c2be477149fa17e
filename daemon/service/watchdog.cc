#include "daemon/service/watchdog.h"

#include <algorithm>
#include <thread>

#include "daemon/log.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

using namespace std::chrono_literals;

// A probe or the loop may then be late by over half the time-out without harm.
constexpr int kChecksPerTimeout = 4;

}  // namespace

Watchdog::Watchdog(EventLoop& loop, Pool& pool, std::chrono::microseconds timeout,
                   EventLoop::Callback feed)
    : pool_(pool),
      timeout_(timeout),
      feed_(std::move(feed)),
      timer_(loop.Every(
          std::max(duration_cast<std::chrono::milliseconds>(timeout) / kChecksPerTimeout, 1ms),
          [this] { Check(); })) {
  owner = &ticket_;
}

Watchdog::~Watchdog() {
  while (in_pool_) std::this_thread::sleep_for(1ms);
}

void Watchdog::Check() {
  if (pool_.UnheardSince() < SteadyNanoseconds() - timeout_.count() || in_pool_.exchange(true)) {
    if (!std::exchange(has_complained_, true)) {
      Log(Severity::kError, "a thread that computes does not respond, so the watchdog is not fed");
    }
    return;
  }
  if (std::exchange(has_complained_, false)) {
    Log(Severity::kInfo, "the threads that compute respond again");
  }
  feed_();
  pool_.Submit(*this);
}

}  // namespace nnmux
