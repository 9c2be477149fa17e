#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "base/priority.h"
#include "exec/step.h"

namespace nnmux {

class Slot;

// A time on the steady clock that never comes.
inline constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

// A request as the pool sees it: a sequence of steps, found one at a time.
class Job {
 public:
  struct Next {
    const Step* step = nullptr;  // Null at the end.
    const Task* task = nullptr;  // What its tasks get, but for the index and the thread's memory.
    size_t local_bytes = 0;      // How much thread memory each needs.
  };

  // Called on a pool thread, first when the job starts and then each time all tasks of the step
  // that it returned have run. What it returns stays valid until the next call.
  virtual Next Advance() = 0;
  // Called once, after the last Advance(), or with an error if the job was stopped before that. The
  // pool does not touch the job again, so this may destroy it or submit it anew.
  virtual void Finish(absl::Status pool_status) = 0;

  // For policies, which are called with the pool locked.
  bool started() const { return slot_ != nullptr; }
  // Whether a thread that picked it now would find a task.
  bool HasUnclaimedTasks() const;
  // How many threads have picked it and not yet come back for another.
  int thread_count() const;

  // Set by the submitter. The first chooses the threads; the second is for the policy.
  Priority priority = Priority::kNormal;
  void* owner = nullptr;

 protected:
  ~Job() = default;

 private:
  friend class Dispatcher;
  Slot* slot_ = nullptr;
};

// Decides whose task a thread runs next. The pool calls it from one thread at a time. Times are
// nanoseconds on the steady clock.
class Policy {
 public:
  struct Question {
    Priority priority = Priority::kNormal;  // The thread runs only jobs of this class.
    int64_t now = 0;
    bool may_start = true;
    const Job* last = nullptr;  // The job that the thread comes from, if that has not ended.
  };
  struct Answer {
    // A started job with unclaimed tasks, a job to start, or null.
    Job* job = nullptr;
    // With no job: leave the cores to other classes until then.
    int64_t rest_until = 0;
  };
  struct Overdue {
    Job* job = nullptr;
    absl::Status reason;
  };

  virtual ~Policy() = default;

  virtual void Add(Job& job, int64_t now) = 0;
  virtual void Remove(Job& job) = 0;
  // A thread asks when its job has nothing left to claim and, between tasks, whenever a job of its
  // class has come or gone, or a millisecond has passed.
  virtual Answer Pick(const Question& question) = 0;

  // `thread`, numbered within the job's class, worked on `job` from `begin` to `end`.
  virtual void Charge(Job& /*job*/, int /*thread*/, int64_t /*begin*/, int64_t /*end*/) {}
  // When TakeOverdue() may next have a job, if Pool::Review() is not called before.
  virtual int64_t NextDeadline() const { return kNever; }
  // A job to stop, each at most once, or none.
  virtual Overdue TakeOverdue(int64_t /*now*/) { return {}; }
};

}  // namespace nnmux
