#include "daemon/workers/arbiter.h"

#include "daemon/monitor/meter.h"
#include "exec/spinner.h"
#include "exec/thread_priority.h"

namespace nnmux {
namespace {

using worker::Gate;

// A run keeps the device until another client is this far behind, so short runs go to their end.
constexpr int64_t kToStay = -8'000'000;
// A run's ticks end its turn sooner, but none come while its lane waits for a buffer to be mapped.
constexpr int64_t kLongestTurn = 50'000'000;
// An account that has been idle for this long has nothing to its credit or debit worth keeping.
constexpr int64_t kAccountsLast = 10'000'000'000;

DeviceRun& RunOf(const Ticket& ticket) { return *static_cast<DeviceRun*>(ticket.work); }

}  // namespace

Arbiter::Arbiter(ThreadStarter& threads, int fifo_priority) {
  thread_ = threads.Start([this, fifo_priority] {
    SetThreadPriority(Priority::kRealtime, fifo_priority).IgnoreError();
    Serve();
  });
}

Arbiter::~Arbiter() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.Post();
  thread_.join();
}

void Arbiter::Add(DeviceRun& run, Request& request) {
  const int64_t now = SteadyNanoseconds();
  auto* const theirs = static_cast<Ticket*>(request.owner);
  const std::lock_guard lock(mutex_);
  run.requests_ticket_ = theirs;
  Account& account = AccountOf(KeyOf(run), now);
  ++account.runs;
  run.ticket_ = {.client = account.time.get(),
                 .priority = request.priority,
                 .deadline = theirs != nullptr ? theirs->deadline : kNever,
                 .cancelled = &request.origin->cancelled,
                 .work = &run};
  run.gate_ = Gate::kOpen;
  run.is_silent_ = false;
  runs_.push_back(&run);
  scheduler_.Add(run.ticket_, now);
  Decide(now);
}

void Arbiter::Tick(DeviceRun& run, bool is_silent) {
  const std::lock_guard lock(mutex_);
  const int64_t now = SteadyNanoseconds();
  Charge(run, now);
  run.ticked_at_ = now;
  run.is_silent_ = is_silent;
  Decide(now);
}

absl::Status Arbiter::Finish(DeviceRun& run) {
  const std::lock_guard lock(mutex_);
  const int64_t now = SteadyNanoseconds();
  Charge(run, now);
  run.has_device_since_ = 0;
  run.OnFinished();
  Remove(run, now);
  Decide(now);
  return std::exchange(run.stop_reason_, absl::OkStatus());
}

void Arbiter::DropWaiting(absl::FunctionRef<bool(const DeviceRun&)> matches,
                          const absl::Status& reason) {
  std::vector<DeviceRun*> dropped;
  {
    const std::lock_guard lock(mutex_);
    std::copy_if(runs_.begin(), runs_.end(), std::back_inserter(dropped),
                 [&](const DeviceRun* run) { return !run->ticket_.started && matches(*run); });
    for (DeviceRun* run : dropped) Remove(*run, SteadyNanoseconds());
  }
  for (DeviceRun* run : dropped) run->Drop(reason);
}

Arbiter::AccountKey Arbiter::KeyOf(const DeviceRun& run) {
  static const TimeAccount kNobody;
  const TimeAccount* client =
      run.requests_ticket_ != nullptr ? run.requests_ticket_->client : nullptr;
  if (client == nullptr) client = &kNobody;
  return {client->tenant(), client};
}

Arbiter::Account& Arbiter::AccountOf(const AccountKey& key, int64_t now) {
  if (const auto known = accounts_.find(key); known != accounts_.end()) return known->second;
  std::erase_if(accounts_, [&](const auto& entry) {
    const Account& account = entry.second;
    // A tenant's is held by its clients'.
    return account.runs == 0 && account.time.use_count() == 1 &&
           now - account.last_used > kAccountsLast;
  });
  const std::shared_ptr<TimeAccount> tenant =
      key.second != nullptr ? AccountOf({key.first, nullptr}, now).time : nullptr;
  return accounts_[key] = {.time = std::make_shared<TimeAccount>(tenant), .last_used = now};
}

void Arbiter::Charge(DeviceRun& run, int64_t now) {
  const int64_t since = run.has_device_since_;
  if (since == 0 || since >= now) return;
  run.has_device_since_ = now;
  // A hung run must not use up the cap that all realtime work shares.
  if (!run.is_silent_ || run.ticket_.priority != Priority::kRealtime)
    scheduler_.Charge(run.ticket_, now - since, now);
  Ticket* const theirs = run.requests_ticket_;
  if (theirs == nullptr) return;
  theirs->busy += now - since;
  theirs->occupied += now - since;
  theirs->charged_until = now;
  if (theirs->meter != nullptr) theirs->meter->OnSlice(/*core=*/0, since, now);
}

void Arbiter::Remove(DeviceRun& run, int64_t now) {
  scheduler_.Remove(run.ticket_);
  std::erase(runs_, &run);
  std::erase(begun_, &run);
  if (holder_ == &run) holder_ = nullptr;
  Account& account = accounts_.at(KeyOf(run));
  --account.runs;
  account.last_used = now;
}

int64_t Arbiter::Decide(int64_t now) {
  if (holder_ != nullptr) Charge(*holder_, now);
  for (DeviceRun* run : begun_) run->is_silent_ |= now - run->ticked_at_ > kSilentAfter;
  const auto reluctance = [&](const Ticket& ticket) -> std::optional<int64_t> {
    DeviceRun& run = RunOf(ticket);
    if (ticket.started ? run.is_silent_ : !run.CanBegin()) return std::nullopt;
    return &run == holder_ ? kToStay : 0;
  };
  int64_t wake_at = scheduler_.NextDeadline();
  if (runs_.size() > 1) wake_at = std::min(wake_at, now + kLongestTurn);
  Scheduler::Choice choice;
  for (const Priority priority : kPriorities) {
    choice = scheduler_.Pick(priority, now, reluctance);
    if (choice.ticket != nullptr) break;
    if (choice.held_until != 0) wake_at = std::min(wake_at, choice.held_until);
  }
  holder_ = choice.ticket != nullptr ? &RunOf(*choice.ticket) : nullptr;
  const bool begins =
      holder_ != nullptr && std::find(begun_.begin(), begun_.end(), holder_) == begun_.end();
  if (begins) {
    begun_.push_back(holder_);
    holder_->ticked_at_ = now;
  }

  for (DeviceRun* run : begun_) {
    const bool goes = run == holder_ || run->is_silent_;
    if (!goes) Charge(*run, now);
    if (goes != (run->has_device_since_ != 0)) run->has_device_since_ = goes ? now : 0;
    const Gate gate = !run->stop_reason_.ok() ? Gate::kStopped : goes ? Gate::kOpen : Gate::kHeld;
    if (std::exchange(run->gate_, gate) != gate) run->SetGate(gate);
  }
  if (begins) holder_->Begin();
  if (wake_at < wakes_at_) {
    wakes_at_ = wake_at;
    wake_.Post();
  }
  return wake_at;
}

void Arbiter::Serve() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const int64_t now = SteadyNanoseconds();
    Scheduler::Overdue overdue = scheduler_.TakeOverdue(now);
    if (overdue.ticket == nullptr) {
      wakes_at_ = 0;  // So that it does not wake itself.
      const int64_t until = wakes_at_ = Decide(now);
      lock.unlock();
      wake_.Wait(until);
      lock.lock();
    } else if (DeviceRun& run = RunOf(*overdue.ticket); overdue.ticket->started) {
      run.stop_reason_ = std::move(overdue.reason);
    } else {
      Remove(run, now);
      lock.unlock();
      run.Drop(std::move(overdue.reason));
      lock.lock();
    }
  }
}

}  // namespace nnmux
