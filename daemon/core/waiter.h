// Threads that wait for many fences at once, and make the system calls on dma-bufs that can be
// slow.
#pragma once

#include <poll.h>

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "base/status.h"
#include "base/unique_fd.h"
#include "exec/inheriting_mutex.h"
#include "exec/job.h"

namespace nnmux {

// When to be stepped next: at an event on `fd`, or at `until` on the steady clock. By default, not
// until Waiter::Wake().
struct Wait {
  int fd = -1;
  int16_t events = 0;
  int64_t until = kNever;
};

class Waitable {
 public:
  // On the waiter's thread, and perhaps with no cause. The fd must stay open until the next step.
  virtual Wait Step() = 0;
  // A share in its life, which the waiter keeps while a step is due or awaited.
  virtual std::shared_ptr<Waitable> Hold() = 0;

 protected:
  ~Waitable() = default;

 private:
  friend class Waiter;

  std::shared_ptr<Waitable> while_woken_;
  Waitable* next_woken_ = nullptr;
};

// One thread, which sleeps in ppoll().
class Waiter {
 public:
  // The thread is scheduled as the caller is, or under SCHED_FIFO if `fifo_priority` is above 0.
  static absl::StatusOr<std::unique_ptr<Waiter>> Start(int fifo_priority);
  ~Waiter();

  // Has it stepped soon. From any thread; neither blocks nor allocates.
  void Wake(Waitable& waitable);

  // Ends the thread, and lets go of all that waits.
  void Stop();

 private:
  struct Waiting {
    std::shared_ptr<Waitable> waitable;
    Wait wait;
  };

  explicit Waiter(UniqueFd doorbell) : doorbell_(std::move(doorbell)) {}

  void Run(int fifo_priority, std::promise<absl::Status> started);
  void Sleep();
  void StepDue();
  void StepWoken();

  const UniqueFd doorbell_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;

  InheritingMutex mutex_;
  Waitable* first_woken_ = nullptr;
  Waitable* last_woken_ = nullptr;

  // The thread's own.
  std::vector<Waiting> waiting_;
  std::vector<pollfd> polled_;  // One for each of those, and then the doorbell.
};

// A tenant's waiters. Whatever a driver does to one of them, other tenants do not notice, and
// realtime runs do not wait behind the tenant's others.
struct TenantWaiters {
  const std::shared_ptr<Waiter>& For(Priority priority) const {
    return priority == Priority::kRealtime && realtime ? realtime : ordinary;
  }

  std::shared_ptr<Waiter> ordinary;
  std::shared_ptr<Waiter> realtime;  // Null for a tenant that may not use the class.
};

// Starts waiters when they are first needed. Each ends when its last user lets go. It is for the
// event loop alone: a thread that a side thread started would inherit its low priority.
class Waiters {
 public:
  ~Waiters();

  void set_fifo_priority(int priority) { fifo_priority_ = priority; }
  absl::StatusOr<TenantWaiters> Of(const std::string& tenant, Priority highest);

 private:
  absl::StatusOr<std::shared_ptr<Waiter>> FindOrStart(const std::string& tenant, bool realtime);

  int fifo_priority_ = 0;
  std::map<std::pair<std::string, bool>, std::weak_ptr<Waiter>> started_;
};

}  // namespace nnmux
