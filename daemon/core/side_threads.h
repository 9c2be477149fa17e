#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "daemon/scheduler/scheduler.h"

namespace nnmux {

// Threads for what takes too long for a pool thread or the event loop: loading, compiling,
// planning. They yield to running work, and their time is charged to whoever asked. Thread-safe.
class SideThreads {
 public:
  // Finishes what has been posted.
  ~SideThreads();

  // Runs `work` soon, whatever other work is going on, and never blocks for long: pool threads call
  // it. `payer` may be null.
  void Post(std::shared_ptr<TimeAccount> payer, std::function<void()> work);
  // The same, and waits for it.
  void Run(std::shared_ptr<TimeAccount> payer, const std::function<void()>& work);

 private:
  std::mutex mutex_;
  std::vector<std::thread> threads_;
};

}  // namespace nnmux
