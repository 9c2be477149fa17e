#include "daemon/workers/arbiter.h"

#include "daemon/monitor/meter.h"
#include "exec/spinner.h"
#include "exec/thread_priority.h"

namespace nnmux {
namespace {

// An account that has been idle for this long has nothing to its credit or debit worth keeping.
constexpr int64_t kAccountsLast = 10'000'000'000;

}  // namespace

void Arbiter::StartThread(ThreadStarter& threads, int fifo_priority) {
  thread_ = threads.Start("nnmux-arbiter", [this, fifo_priority] {
    SetThreadPriority(Priority::kRealtime, fifo_priority).IgnoreError();
    Serve();
  });
}

void Arbiter::StopThread() {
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
  run.requests_ticket = theirs;
  Account& account = AccountOf(KeyOf(run), now);
  ++account.runs;
  run.ticket = {.client = account.time.get(),
                .priority = request.priority,
                .deadline = theirs != nullptr ? theirs->deadline : kNever,
                .cancelled = &request.origin->cancelled};
  run.has_begun = run.is_silent = false;
  run.gate = worker::Gate::kOpen;
  runs_.push_back(&run);
  Enqueue(run, now);
  Reconsider(now);
}

void Arbiter::DropWaiting(absl::FunctionRef<bool(const DeviceRun&)> matches,
                          const absl::Status& reason) {
  std::vector<DeviceRun*> dropped;
  {
    const std::lock_guard lock(mutex_);
    std::copy_if(runs_.begin(), runs_.end(), std::back_inserter(dropped),
                 [&](const DeviceRun* run) { return !run->has_begun && matches(*run); });
    for (DeviceRun* run : dropped) {
      Dequeue(*run);
      Forget(*run, SteadyNanoseconds());
    }
  }
  for (DeviceRun* run : dropped) run->Drop(reason);
}

void Arbiter::Reconsider(int64_t now) {
  const int64_t wake_at = Decide(now);
  if (wake_at >= wakes_at_) return;
  wakes_at_ = wake_at;
  wake_.Post();
}

void Arbiter::Forget(DeviceRun& run, int64_t now) {
  std::erase(runs_, &run);
  Account& account = accounts_.at(KeyOf(run));
  --account.runs;
  account.last_used = now;
}

void Arbiter::Report(const DeviceRun& run, int64_t since, int64_t now) {
  Ticket* const theirs = run.requests_ticket;
  if (theirs == nullptr) return;
  theirs->busy += now - since;
  theirs->occupied += now - since;
  theirs->charged_until = now;
  if (theirs->meter != nullptr) theirs->meter->OnSlice(/*core=*/0, since, now);
}

Arbiter::AccountKey Arbiter::KeyOf(const DeviceRun& run) {
  static const TimeAccount kNobody;
  const TimeAccount* client =
      run.requests_ticket != nullptr ? run.requests_ticket->client : nullptr;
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

void Arbiter::Serve() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const int64_t now = SteadyNanoseconds();
    if (Refused refused = TakeRefused(now); refused.run != nullptr) {
      Forget(*refused.run, now);
      lock.unlock();
      refused.run->Drop(std::move(refused.reason));
    } else {
      const int64_t until = wakes_at_ = Decide(now);
      lock.unlock();
      wake_.Wait(until);
    }
    lock.lock();
  }
}

}  // namespace nnmux
