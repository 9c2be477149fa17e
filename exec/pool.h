#pragma once

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "base/unique_fd.h"
#include "exec/job.h"

namespace nnmux {

// Where jobs come from without a system call: the clients' rings. Any pool thread may call any
// method, several at once, and none may block.
class Inbox {
 public:
  // Submits what has arrived. Called between tasks and while spinning, so an empty poll must cost
  // next to nothing. `rung` says that the thread was just woken by a doorbell.
  virtual void Poll(bool rung) = 0;
  // While at least one thread is awake it polls, and senders may skip the doorbell. The last thread
  // to go to sleep calls SetPolling(false) and polls once more; the first to wake sets it again.
  // These calls do not overlap each other.
  virtual void SetPolling(bool polling) = 0;

 protected:
  ~Inbox() = default;
};

// The threads that run all CPU work, one task at a time. Idle threads sleep in one epoll set with
// the doorbells, so the thread that a doorbell wakes is the one that computes.
class Pool {
 public:
  static constexpr int kMaxThreads = 64;

  // `inbox` may be null, and otherwise must outlive the pool.
  static absl::StatusOr<std::unique_ptr<Pool>> Create(int threads, std::unique_ptr<Policy> policy,
                                                      Inbox* inbox = nullptr);
  // Every submitted job must have finished.
  ~Pool();

  // From any thread. `job` must live until its Finish().
  void Submit(Job& job);

  // A write to this eventfd wakes one sleeping thread, which polls the inbox. The pool never reads
  // it, so whatever a client does to its copy cannot block a thread.
  absl::Status AddDoorbell(int fd);
  void RemoveDoorbell(int fd);

  int threads() const;

 private:
  class Impl;
  explicit Pool(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

// Starts jobs in the order they came, one for each thread, and lets spare threads help the oldest.
std::unique_ptr<Policy> MakeArrivalOrderPolicy();

}  // namespace nnmux
