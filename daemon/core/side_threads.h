#pragma once

#include <functional>
#include <memory>

#include "daemon/scheduler/scheduler.h"

namespace nnmux {

// Threads for what takes too long for a pool thread or the event loop: loading, compiling,
// planning. They yield to running work, and their time is charged to whoever asked. They start when
// needed and, but for one, end when idle. A client, and a tenant, can occupy only some of them.
// Thread-safe.
class SideThreads {
 public:
  SideThreads();
  // Finishes what has been posted.
  ~SideThreads();

  // Runs `work` soon, whatever other payers have going on, and never blocks for long: pool threads
  // call it. `payer` is null for the daemon's own work.
  void Post(std::shared_ptr<TimeAccount> payer, std::function<void()> work);
  // The same, and waits for it and passes on what it throws. A side thread runs it where it is.
  void Run(std::shared_ptr<TimeAccount> payer, const std::function<void()>& work);
  // Waits until nothing is posted or running.
  void Drain();

  // Runs `wait`, which may block on a client. Meanwhile the calling side thread does not count
  // against any limit, so something else must bound the number of such waits.
  void WhileWaiting(const std::function<void()>& wait);

  // Runs `work` on this thread, and charges for it as if it had been posted.
  static void RunHere(TimeAccount* payer, const std::function<void()>& work);

 private:
  class Impl;
  const std::unique_ptr<Impl> impl_;
};

}  // namespace nnmux
