#include "daemon/core/impatience.h"

#include <unistd.h>

#include <csignal>
#include <ctime>
#include <optional>
#include <utility>

namespace nnmux {
namespace {

using Effect = Impatience::Effect;

// Signals the thread that made it.
class Timer {
 public:
  ~Timer() {
    if (timer_) timer_delete(*timer_);
  }

  absl::Status Create(Effect effect) {
    if (timer_) return absl::OkStatus();
    const int signal = SIGRTMIN + static_cast<int>(effect);
    struct sigaction action = {};
    action.sa_handler = [](int /*signal*/) {};
    action.sa_flags = effect == Effect::kRestart ? SA_RESTART : 0;
    sigaction(signal, &action, nullptr);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, signal);
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);

    sigevent event = {.sigev_signo = signal, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = gettid();  // glibc 2.36 has no sigev_notify_thread_id.
    timer_t timer = {};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) return ErrnoStatus("creating a timer");
    timer_ = timer;
    return absl::OkStatus();
  }

  // It repeats, since the first signal may come before the call has begun. 0 stops it. Returns the
  // period before.
  int64_t SetPeriod(int64_t nanoseconds) {
    constexpr int64_t kSecond = 1'000'000'000;
    const timespec period = {nanoseconds / kSecond, nanoseconds % kSecond};
    const itimerspec setting = {period, period};
    if (timer_) timer_settime(*timer_, 0, &setting, nullptr);
    return std::exchange(period_, nanoseconds);
  }

 private:
  std::optional<timer_t> timer_;
  int64_t period_ = 0;
};

Timer& TimerFor(Effect effect) {
  thread_local Timer timers[2];
  return timers[static_cast<int>(effect)];
}

}  // namespace

absl::Status Impatience::Prepare(Effect effect) { return TimerFor(effect).Create(effect); }

Impatience::Impatience(Effect effect, int64_t patience) : effect_(effect) {
  Prepare(effect).IgnoreError();
  earlier_patience_ = TimerFor(effect).SetPeriod(patience);
}

Impatience::~Impatience() { TimerFor(effect_).SetPeriod(earlier_patience_); }

}  // namespace nnmux
