#pragma once

#include <atomic>
#include <chrono>

#include "daemon/local/event_loop.h"
#include "daemon/scheduler/scheduler.h"
#include "exec/pool.h"

namespace nnmux {

// Calls `feed` several times in each `timeout`, for as long as both the event loop and the pool are
// alive. It lives on the loop.
//
// Its probe is a job that is already past its deadline. Any realtime or normal thread retires that
// between two tasks, so it waits for no queue, slot or share, however great the load, and
// background threads, which other processes can starve, play no part. One thread that has been in
// a task for `timeout` counts as well, since its request would never end.
class Watchdog final : private Job {
 public:
  Watchdog(EventLoop& loop, Pool& pool, std::chrono::microseconds timeout,
           EventLoop::Callback feed);
  // Waits for the pool to retire the probe.
  ~Watchdog();

 private:
  void Check();
  Next Advance() override { return {}; }
  void Finish(absl::Status /*pool_status*/) override { in_pool_ = false; }

  Pool& pool_;
  const std::chrono::nanoseconds timeout_;
  const EventLoop::Callback feed_;
  TimeAccount account_{std::make_shared<TimeAccount>()};
  Ticket ticket_{.client = &account_, .deadline = 0};
  std::atomic<bool> in_pool_ = false;
  bool has_complained_ = false;
  const EventLoop::Watch timer_;
};

}  // namespace nnmux
