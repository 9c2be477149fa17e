#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "base/unique_fd.h"
#include "exec/pool.h"

namespace nnmux {

// Puts pool threads to sleep in one epoll set with the doorbells, and wakes them.
class Sleepers {
 public:
  static absl::StatusOr<std::unique_ptr<Sleepers>> Create(int threads, Inbox* inbox);

  // Sleeps until a doorbell or WakeOne(), unless `has_work` holds once this thread counts as
  // asleep.
  void Sleep(const std::function<bool()>& has_work);

  // Call after making work visible. Costs no system call if nobody sleeps, or one is already
  // waking.
  void WakeOne();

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
