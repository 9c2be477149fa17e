#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "base/unique_fd.h"
#include "exec/pool.h"

namespace nnmux {

// Puts the pool's threads of one class to sleep in one epoll set with their doorbells, and wakes
// them.
class Sleepers {
 public:
  // Tells `inbox`, unless it is null, whether any of them is awake.
  static absl::StatusOr<std::unique_ptr<Sleepers>> Create(int threads, Inbox* inbox);

  // Once this thread counts as asleep, `until` says when to wake at the latest; 0 is at once.
  // Returns the doorbell that woke it, or -1.
  int Sleep(const std::function<int64_t()>& until);

  // Call after making work visible. Costs no system call if nobody sleeps, or one is already
  // waking.
  void WakeOne();

  // Counts one that is waking too.
  int awake() const { return std::min(threads_ - asleep_ + (waking_ ? 1 : 0), threads_); }

  absl::Status AddDoorbell(int fd);
  void RemoveDoorbell(int fd);

 private:
  Sleepers(int threads, Inbox* inbox) : threads_(threads), inbox_(inbox) {}

  const int threads_;
  Inbox* const inbox_;
  UniqueFd epoll_;
  UniqueFd own_doorbell_;
  std::mutex mutex_;  // Orders the calls of Inbox::SetPolling().
  std::atomic<int> asleep_ = 0;
  std::atomic<bool> waking_ = false;
};

}  // namespace nnmux
