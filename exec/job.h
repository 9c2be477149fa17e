#pragma once

#include <atomic>
#include <cstddef>

#include "exec/step.h"

namespace nnmux {

class Slot;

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
  // Called once, after the last Advance() or in place of further ones if the pool cannot go on. The
  // pool does not touch the job again, so this may destroy it or submit it anew.
  virtual void Finish(absl::Status pool_status) = 0;

  // For policies, which are called with the pool locked.
  bool started() const { return slot_ != nullptr; }
  // Whether a thread that picked it now would find a task.
  bool HasUnclaimedTasks() const;
  // How many threads have picked it and not yet come back for another.
  int thread_count() const;

  // Set by the submitter and read by the policy; the pool ignores it.
  void* owner = nullptr;

 protected:
  ~Job() = default;

 private:
  friend class Pool;
  Slot* slot_ = nullptr;
};

// Decides whose task a thread runs next. The pool calls it from one thread at a time.
class Policy {
 public:
  virtual ~Policy() = default;

  virtual void Add(Job& job) = 0;
  virtual void Remove(Job& job) = 0;
  // A started job with unclaimed tasks, or a job to start if `may_start`, or null. A thread asks
  // when its job has nothing left to claim and, between tasks, whenever a job has come or gone.
  virtual Job* Pick(bool may_start) = 0;
};

}  // namespace nnmux
