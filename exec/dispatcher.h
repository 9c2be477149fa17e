#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "exec/inheriting_mutex.h"
#include "exec/slot.h"

namespace nnmux {

// The pool's record of which jobs there are and which thread works on which, and the one caller of
// the policy. Thread-safe; the const methods take no lock.
class Dispatcher {
 public:
  // A thread's place. Only that thread reads it, but for the fields that the lock guards.
  struct Seat {
    Priority priority = Priority::kNormal;
    int index = 0;
    // Where it may go on claiming until MustPickAgain().
    Slot* slot = nullptr;
    uint64_t epoch = 0;
    int64_t picked_at = 0;
    int64_t rest_until = 0;
    // The policy started nothing for it in `epoch`.
    bool refused = false;
    // Guarded by the lock: the slot whose job pays for its time since `picked_at`.
    Slot* charged = nullptr;
  };

  // What TakeOverdue() leaves the caller to do.
  struct Stopped {
    Slot* to_drain = nullptr;
    Job* to_finish = nullptr;
    absl::Status reason;
    Priority priority = Priority::kNormal;
  };

  Dispatcher(int threads, std::unique_ptr<Policy> policy);

  Seat& seat(Priority priority, int index) { return classes_[priority].seats[index].seat; }

  // Returns whether the job's deadline is now the nearest.
  bool Add(Job& job);
  // Gives `seat` a slot or none. Returns true for a new job, which its thread must then advance.
  bool Pick(Seat& seat);
  void Leave(Seat& seat);
  // Of the threads that are on a job; kNever if none is.
  int64_t OldestPick(Priority priority);
  // Frees the slot of a job that has ended, and returns why it was stopped, if it was.
  absl::Status Remove(Slot& slot);
  void Stop(Slot& slot, absl::Status reason);
  // Takes the unclaimed tasks of the slot's job, if that is stopped. Returns true if no task is
  // then unfinished, so that the caller must end the job.
  bool Discard(Slot& slot);

  void RequestReview();
  int64_t review_at() const { return review_at_; }
  // False if no job is overdue.
  bool TakeOverdue(Stopped& stopped);

  bool JobsChanged(const Seat& seat) const { return seat.epoch != classes_[seat.priority].epoch; }
  bool HasWaitingJobs(Priority priority) const { return classes_[priority].waiting > 0; }
  bool HasStartedJobs(Priority priority) const { return classes_[priority].started != 0; }
  bool HasUnclaimedTasks(Priority priority, const Slot* ignored = nullptr) const;
  int64_t last_finish(Priority priority) const { return classes_[priority].last_finish; }
  // Whether the last job of that class started soon after the one before it ended.
  bool IsBackToBack(Priority priority) const { return classes_[priority].back_to_back; }

 private:
  struct alignas(kAlignment) PaddedSeat {
    Seat seat;
  };
  // The atomics are written with the lock held.
  struct alignas(kAlignment) Class {
    std::atomic<uint64_t> epoch = 0;    // Counts the jobs that have come or gone.
    std::atomic<uint64_t> started = 0;  // A bit for each slot that has a job.
    std::atomic<int> waiting = 0;
    std::atomic<bool> back_to_back = false;
    std::atomic<int64_t> last_finish = 0;
    std::vector<std::unique_ptr<Slot>> slots;
    std::vector<PaddedSeat> seats;
  };

  // These need the lock.
  void Start(Job& job, int64_t now);
  void Settle(Seat& seat, int64_t now);
  static void MarkStopped(Slot& slot, absl::Status reason);

  const std::unique_ptr<Policy> policy_;
  PerPriority<Class> classes_;
  std::atomic<int64_t> review_at_ = kNever;
  alignas(kAlignment) InheritingMutex mutex_;
};

}  // namespace nnmux
