#pragma once

#include "daemon/scheduler/scheduler.h"
#include "exec/job.h"

namespace nnmux {

// Hears of each stretch of device time, with the device's queue locked: it must not block or
// allocate.
class SliceObserver {
 public:
  virtual void OnSlice(const Ticket& ticket, int core, int64_t begin, int64_t end) = 0;

 protected:
  ~SliceObserver() = default;
};

// The scheduler, for the CPU's task pool. Each job's `owner` is its Ticket, of the same priority.
class CpuPolicy final : public Policy {
 public:
  // `observer` may be null, and otherwise must outlive the policy.
  CpuPolicy(int threads, SliceObserver* observer);

  void Add(Job& job, int64_t now) override;
  void Remove(Job& job) override;
  Answer Pick(const Question& question) override;
  void Charge(Job& job, int thread, int64_t begin, int64_t end) override;
  int64_t NextDeadline() const override { return scheduler_.NextDeadline(); }
  Overdue TakeOverdue(int64_t now) override;

 private:
  const int threads_;
  SliceObserver* const observer_;
  Scheduler scheduler_;
};

}  // namespace nnmux
