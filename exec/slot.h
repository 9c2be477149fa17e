#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/aligned_bytes.h"
#include "exec/job.h"

namespace nnmux {

// Where a started job offers the tasks of its current step. Slots live as long as the pool, so any
// thread may look at one at any time; only a successful claim entitles it to `job` and `next`.
//
// The tasks are dealt into one lane for each thread. A thread takes from the front of its own lane,
// which keeps it on the same part of the tensors from step to step, and steals from the back of the
// others.
class Slot {
 public:
  Slot(int threads, int number) : lanes_(threads), number_(number) {}

  int number() const { return number_; }

  // By the thread that advanced the job, when no task is unfinished. Deals to at most as many lanes
  // as there are tasks; a lone task goes to `self`.
  void Publish(const Job::Next& step, int self);

  std::optional<int64_t> ClaimOwn(int self) { return Claim(lanes_[self], /*front=*/true); }
  // Takes a task from another lane, unless its own has been dealt some meanwhile.
  std::optional<int64_t> Steal(int self);
  // Returns how many there were.
  int64_t ClaimAll();
  bool HasUnclaimedTasks() const;

  // Returns true to the one thread that reports the step's last task; it must advance the job.
  bool ReportFinished(int64_t tasks) { return unfinished_.fetch_sub(tasks) == tasks; }

  const Job::Next& next() const { return next_; }

  // Written with the pool locked.
  Job* job = nullptr;
  int thread_count = 0;
  absl::Status stop_reason;
  // Set after `stop_reason`: the tasks that are left are claimed and not run.
  std::atomic<bool> stopped = false;

 private:
  // The first task in the low half, and the end in the high half.
  struct alignas(kAlignment) Lane {
    std::atomic<uint64_t> range = 0;
  };

  static std::optional<int64_t> Claim(Lane& lane, bool front);

  std::vector<Lane> lanes_;
  int number_;
  alignas(kAlignment) Job::Next next_;
  std::atomic<int64_t> unfinished_ = 0;
};

}  // namespace nnmux
