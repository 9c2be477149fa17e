#pragma once

#include <memory>
#include <vector>

#include "exec/job.h"

namespace nnmux {

// Where jobs come from without a system call: the clients' rings. Realtime and normal threads may
// call any method, several at once. A realtime thread can preempt a normal one at any point, so no
// method may block or spin on another caller, except through an InheritingMutex.
class Inbox {
 public:
  // Submits what has arrived. Called between tasks and while spinning, so an empty poll must cost
  // next to nothing. `doorbell` is the one that has just woken the thread, or -1.
  virtual void Poll(Priority thread_class, int doorbell) = 0;
  // While at least one normal thread is awake it polls, and senders may skip the doorbell. The last
  // to go to sleep calls SetPolling(false) and polls once more; the first to wake sets it again.
  // These calls do not overlap each other.
  virtual void SetPolling(bool polling) = 0;

 protected:
  ~Inbox() = default;
};

// The threads that run all CPU work, one task at a time. Idle threads sleep in an epoll set with
// the doorbells, so the thread that a doorbell wakes is the one that computes.
//
// Each class has threads of its own, so the kernel can rank them against other processes, and no
// thread that it starves ever holds a task of a more urgent class. At most Options::threads of them
// all are awake: between tasks, the less urgent make way.
class Pool {
 public:
  static constexpr int kMaxThreads = 64;

  struct Options {
    int threads = 1;
    // The cores that they may run on; empty for those of the caller.
    std::vector<int> cores;
    // The SCHED_FIFO priority of the realtime threads, or 0 to leave them ordinary ones.
    int fifo_priority = 0;
  };

  // `inbox` may be null, and otherwise must outlive the pool.
  static absl::StatusOr<std::unique_ptr<Pool>> Create(const Options& options,
                                                      std::unique_ptr<Policy> policy,
                                                      Inbox* inbox = nullptr);
  // Every submitted job must have finished.
  ~Pool();

  // From any thread. `job` must live until its Finish().
  void Submit(Job& job);
  // Has the policy asked soon for jobs to stop. From any thread.
  void Review();

  // A write to this eventfd wakes one sleeping thread of `priority`, realtime or normal, which
  // polls the inbox. The pool never reads it, so whatever a client does to its copy cannot block a
  // thread. Realtime requests should always ring: the threads that are polling may have lost their
  // cores.
  absl::Status AddDoorbell(int fd, Priority priority = Priority::kNormal);
  void RemoveDoorbell(int fd, Priority priority = Priority::kNormal);

  // The earliest time since which a realtime or normal thread has been at work without asking the
  // policy again, as each does about once a millisecond. kNever if none is at work.
  int64_t UnheardSince() const;

  int threads() const;
  // Whether the realtime threads run under SCHED_FIFO.
  bool has_fifo() const;
  // Why the realtime threads did not get Options::fifo_priority, if they did not.
  const absl::Status& fifo_status() const;

 private:
  class Impl;
  explicit Pool(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace nnmux
