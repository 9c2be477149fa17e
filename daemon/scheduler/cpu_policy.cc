#include "daemon/scheduler/cpu_policy.h"

#include <algorithm>

namespace nnmux {
namespace {

// A thread keeps to the job that is in its cache until another client is this far behind. So short
// requests run to their end, and long ones take turns of about twice this.
constexpr int64_t kToStay = -8'000'000;
// Starting a job takes an arena, so those that have one go first.
constexpr int64_t kToStart = 2'000'000;
// Two threads on one job do less than two threads on two, so a job gets help only if there is
// nothing else to do, or its client is far behind.
constexpr int64_t kToHelp = 12'000'000;

// A client may start one request for each thread. A tenant may start this many in all, which bounds
// the working memory of hundreds of clients, and leaves half of the pool's slots for other tenants.
// It is well above the thread count, so that long requests do not hold up the same tenant's short
// ones.
constexpr int kMostStartedByTenant = 32;

Ticket& TicketOf(const Job& job) { return *static_cast<Ticket*>(job.owner); }
Job* JobOf(const Ticket* ticket) {
  return ticket != nullptr ? static_cast<Job*>(ticket->work) : nullptr;
}

}  // namespace

CpuPolicy::CpuPolicy(int threads, SliceObserver* observer)
    : threads_(threads), observer_(observer), scheduler_(threads) {}

void CpuPolicy::Add(Job& job, int64_t now) {
  TicketOf(job).work = &job;
  scheduler_.Add(TicketOf(job), now);
}

void CpuPolicy::Remove(Job& job) { scheduler_.Remove(TicketOf(job)); }

Policy::Answer CpuPolicy::Pick(const Question& question) {
  const auto reluctance = [&](const Ticket& ticket) -> std::optional<int64_t> {
    const Job& job = *JobOf(&ticket);
    if (!job.started()) {
      const bool may_start = question.may_start && Scheduler::StartedByClient(ticket) < threads_ &&
                             Scheduler::StartedByTenant(ticket) < kMostStartedByTenant;
      return may_start ? std::optional(kToStart) : std::nullopt;
    }
    if (!job.HasUnclaimedTasks()) return std::nullopt;
    if (job.thread_count() > 0) return kToHelp;
    return &job == question.last ? kToStay : 0;
  };
  const Scheduler::Choice choice = scheduler_.Pick(question.priority, question.now, reluctance);
  return {JobOf(choice.ticket), choice.held_until};
}

void CpuPolicy::Charge(Job& job, int thread, int64_t begin, int64_t end) {
  scheduler_.Charge(TicketOf(job), end - begin, end);
  if (observer_ != nullptr) observer_->OnSlice(TicketOf(job), thread, begin, end);
}

Policy::Overdue CpuPolicy::TakeOverdue(int64_t now) {
  Scheduler::Overdue overdue = scheduler_.TakeOverdue(now);
  return {JobOf(overdue.ticket), std::move(overdue.reason)};
}

}  // namespace nnmux
