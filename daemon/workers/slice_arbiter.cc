#include "daemon/workers/arbiter.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

using worker::Gate;

// A run keeps the device until another client is this far behind, so short runs go to their end.
constexpr int64_t kToStay = -8'000'000;
// A run's ticks end its turn sooner, but none come while its lane waits for a buffer to be mapped.
constexpr int64_t kLongestTurn = 50'000'000;

DeviceRun& RunOf(const Ticket& ticket) { return *static_cast<DeviceRun*>(ticket.work); }

class SliceArbiter final : public Arbiter {
 public:
  SliceArbiter(ThreadStarter& threads, int fifo_priority) { StartThread(threads, fifo_priority); }
  ~SliceArbiter() override { StopThread(); }

  // A silent run is left to go on beside the others.
  void Tick(DeviceRun& run, bool is_silent) override {
    const std::lock_guard lock(mutex_);
    const int64_t now = SteadyNanoseconds();
    Charge(run, now);
    run.ticked_at = now;
    run.is_silent = is_silent;
    Reconsider(now);
  }

  absl::Status Finish(DeviceRun& run, Outcome /*outcome*/) override {
    const std::lock_guard lock(mutex_);
    const int64_t now = SteadyNanoseconds();
    Charge(run, now);
    run.has_device_since = 0;
    run.OnFinished();
    scheduler_.Remove(run.ticket);
    std::erase(begun_, &run);
    if (holder_ == &run) holder_ = nullptr;
    Forget(run, now);
    Reconsider(now);
    return std::exchange(run.stop_reason, absl::OkStatus());
  }

 private:
  void Enqueue(DeviceRun& run, int64_t now) override {
    run.ticket.work = &run;
    scheduler_.Add(run.ticket, now);
  }

  void Dequeue(DeviceRun& run) override { scheduler_.Remove(run.ticket); }

  Refused TakeRefused(int64_t now) override {
    while (true) {
      Scheduler::Overdue overdue = scheduler_.TakeOverdue(now);
      if (overdue.ticket == nullptr) return {};
      DeviceRun& run = RunOf(*overdue.ticket);
      if (!run.has_begun) {
        Dequeue(run);
        return {&run, std::move(overdue.reason)};
      }
      run.stop_reason = std::move(overdue.reason);
    }
  }

  void Charge(DeviceRun& run, int64_t now) {
    const int64_t since = run.has_device_since;
    if (since == 0 || since >= now) return;
    run.has_device_since = now;
    // A hung run must not use up the cap that all realtime work shares.
    if (!run.is_silent || run.ticket.priority != Priority::kRealtime)
      scheduler_.Charge(run.ticket, now - since, now);
    Report(run, since, now);
  }

  int64_t Decide(int64_t now) override {
    if (holder_ != nullptr) Charge(*holder_, now);
    for (DeviceRun* run : begun_) run->is_silent |= now - run->ticked_at > kSilentAfter;
    const auto reluctance = [&](const Ticket& ticket) -> std::optional<int64_t> {
      DeviceRun& run = RunOf(ticket);
      if (ticket.started ? run.is_silent : !run.CanBegin()) return std::nullopt;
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
    const bool begins = holder_ != nullptr && !std::exchange(holder_->has_begun, true);
    if (begins) {
      begun_.push_back(holder_);
      holder_->ticked_at = now;
    }
    SetGates(now);
    if (begins) holder_->Begin(/*core=*/0);
    return wake_at;
  }

  void SetGates(int64_t now) {
    for (DeviceRun* run : begun_) {
      const bool goes = run == holder_ || run->is_silent;
      if (!goes) Charge(*run, now);
      if (goes != (run->has_device_since != 0)) run->has_device_since = goes ? now : 0;
      const Gate gate = !run->stop_reason.ok() ? Gate::kStopped : goes ? Gate::kOpen : Gate::kHeld;
      if (std::exchange(run->gate, gate) != gate) run->SetGate(gate);
    }
  }

  Scheduler scheduler_{/*cores=*/1};
  std::vector<DeviceRun*> begun_;
  DeviceRun* holder_ = nullptr;
};

}  // namespace

std::unique_ptr<Arbiter> MakeSliceArbiter(ThreadStarter& threads, int fifo_priority) {
  return std::make_unique<SliceArbiter>(threads, fifo_priority);
}

}  // namespace nnmux
