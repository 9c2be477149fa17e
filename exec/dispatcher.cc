#include "exec/dispatcher.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "exec/spinner.h"

namespace nnmux {
namespace {

// Jobs of one class that can be started at once: the bits of Class::started.
constexpr int kSlots = 64;
// A job that starts this soon after the last one ended is part of a burst, in which spinning saves
// a wake-up for each call. It allows for both sides having slept.
constexpr int64_t kBackToBackGap = 200'000;

}  // namespace

Dispatcher::Dispatcher(int threads, std::unique_ptr<Policy> policy) : policy_(std::move(policy)) {
  for (const Priority priority : kPriorities) {
    Class& jobs = classes_[priority];
    for (int index = 0; index < kSlots; ++index)
      jobs.slots.push_back(std::make_unique<Slot>(threads, index));
    for (int index = 0; index < threads; ++index) jobs.seats.push_back({{priority, index}});
  }
}

bool Dispatcher::Add(Job& job) {
  const int64_t now = SteadyNanoseconds();
  const std::lock_guard lock(mutex_);
  job.slot_ = nullptr;
  policy_->Add(job, now);
  ++classes_[job.priority].waiting;
  ++classes_[job.priority].epoch;
  const int64_t deadline = policy_->NextDeadline();
  if (deadline >= review_at_) return false;
  review_at_ = deadline;
  return true;
}

bool Dispatcher::Pick(Seat& seat) {
  const std::lock_guard lock(mutex_);
  const int64_t now = SteadyNanoseconds();
  Class& jobs = classes_[seat.priority];
  const Job* last = seat.charged != nullptr ? seat.charged->job : nullptr;
  Settle(seat, now);
  const Policy::Answer answer =
      policy_->Pick({seat.priority, now, std::popcount(jobs.started.load()) < kSlots, last});
  seat.epoch = jobs.epoch;
  seat.picked_at = now;
  seat.rest_until = answer.rest_until;
  seat.refused = answer.job == nullptr;
  seat.slot = nullptr;
  if (answer.job == nullptr) return false;
  const bool starting = !answer.job->started();
  if (starting) Start(*answer.job, now);
  seat.slot = seat.charged = answer.job->slot_;
  ++seat.slot->thread_count;
  return starting;
}

void Dispatcher::Start(Job& job, int64_t now) {
  Class& jobs = classes_[job.priority];
  Slot& slot = *jobs.slots[std::countr_one(jobs.started.load())];
  job.slot_ = &slot;
  slot.job = &job;
  slot.stopped = false;
  jobs.started |= uint64_t{1} << slot.number();
  --jobs.waiting;
  jobs.back_to_back = now - jobs.last_finish < kBackToBackGap;
}

void Dispatcher::Settle(Seat& seat, int64_t now) {
  if (Slot* slot = std::exchange(seat.charged, nullptr)) {
    --slot->thread_count;
    policy_->Charge(*slot->job, seat.index, seat.picked_at, now);
  }
}

void Dispatcher::Leave(Seat& seat) {
  if (std::exchange(seat.slot, nullptr) == nullptr) return;
  const std::lock_guard lock(mutex_);
  Settle(seat, SteadyNanoseconds());
}

int64_t Dispatcher::OldestPick(Priority priority) {
  const std::lock_guard lock(mutex_);
  int64_t oldest = kNever;
  for (const PaddedSeat& padded : classes_[priority].seats) {
    if (padded.seat.charged != nullptr) oldest = std::min(oldest, padded.seat.picked_at);
  }
  return oldest;
}

absl::Status Dispatcher::Remove(Slot& slot) {
  const std::lock_guard lock(mutex_);
  const int64_t now = SteadyNanoseconds();
  Job& job = *slot.job;
  Class& jobs = classes_[job.priority];
  for (PaddedSeat& padded : jobs.seats) {
    if (slot.thread_count > 0 && padded.seat.charged == &slot) Settle(padded.seat, now);
  }
  policy_->Remove(job);
  job.slot_ = nullptr;
  slot.job = nullptr;
  jobs.started &= ~(uint64_t{1} << slot.number());
  ++jobs.epoch;
  jobs.last_finish.store(now, std::memory_order_relaxed);
  return std::exchange(slot.stop_reason, absl::OkStatus());
}

void Dispatcher::Stop(Slot& slot, absl::Status reason) {
  const std::lock_guard lock(mutex_);
  MarkStopped(slot, std::move(reason));
}

// The lock keeps the slot from passing to another job meanwhile.
bool Dispatcher::Discard(Slot& slot) {
  const std::lock_guard lock(mutex_);
  const int64_t tasks = slot.stopped ? slot.ClaimAll() : 0;
  return tasks > 0 && slot.ReportFinished(tasks);
}

void Dispatcher::MarkStopped(Slot& slot, absl::Status reason) {
  slot.stop_reason.Update(std::move(reason));
  slot.stopped = true;
}

void Dispatcher::RequestReview() {
  const std::lock_guard lock(mutex_);
  review_at_ = 0;
}

bool Dispatcher::TakeOverdue(Stopped& stopped) {
  const std::lock_guard lock(mutex_);
  Policy::Overdue overdue = policy_->TakeOverdue(SteadyNanoseconds());
  if (overdue.job == nullptr) {
    review_at_ = policy_->NextDeadline();
    return false;
  }
  if (overdue.job->started()) {
    MarkStopped(*overdue.job->slot_, std::move(overdue.reason));
    stopped = {.to_drain = overdue.job->slot_, .priority = overdue.job->priority};
    return true;
  }
  policy_->Remove(*overdue.job);
  --classes_[overdue.job->priority].waiting;
  stopped = {.to_finish = overdue.job,
             .reason = std::move(overdue.reason),
             .priority = overdue.job->priority};
  return true;
}

bool Dispatcher::HasUnclaimedTasks(Priority priority, const Slot* ignored) const {
  const Class& jobs = classes_[priority];
  for (uint64_t rest = jobs.started; rest != 0; rest &= rest - 1) {
    const Slot* slot = jobs.slots[std::countr_zero(rest)].get();
    if (slot != ignored && slot->HasUnclaimedTasks()) return true;
  }
  return false;
}

}  // namespace nnmux
