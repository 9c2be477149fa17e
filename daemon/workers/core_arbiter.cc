#include <list>

#include "daemon/log.h"
#include "daemon/scheduler/core_health.h"
#include "daemon/scheduler/rehearsal.h"
#include "daemon/workers/arbiter.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

class CoreArbiter final : public Arbiter {
 public:
  CoreArbiter(std::string backend, const DeviceLimits& limits, ThreadStarter& threads,
              int fifo_priority)
      : backend_(std::move(backend)),
        queue_(limits),
        health_(limits.cores, limits.cores - limits.reserved_cores) {
    StartThread(threads, fifo_priority);
  }
  ~CoreArbiter() override { StopThread(); }

  // The queue itself plans around a run that is over its time.
  void Tick(DeviceRun& /*run*/, bool /*is_silent*/) override {}

  absl::Status Finish(DeviceRun& run, Outcome outcome) override {
    std::unique_lock lock(mutex_);
    const int64_t now = SteadyNanoseconds();
    const int core = run.core;
    const CoreHealth::HungModel model{run.time->estimate().has_value(), run.IsATenants()};
    const int64_t rest = outcome == Outcome::kHung ? health_.OnHang(core, model, now) : 0;
    if (outcome == Outcome::kSucceeded) health_.OnSuccess(run.core);
    if (rest > 0) queue_.Rest(health_.Resting(now));
    Report(run, run.began, now);
    if (outcome == Outcome::kSucceeded) NoteIfRehearsed(run, now - run.began);
    queue_.Finish(run, outcome == Outcome::kSucceeded, now);
    run.OnFinished();
    Forget(run, now);
    Reconsider(now);
    lock.unlock();
    if (rest > 0) LogRest(core, std::chrono::nanoseconds(rest));
    if (*run.ticket.cancelled) return absl::CancelledError("the request was cancelled");
    if (now < run.ticket.deadline) return absl::OkStatus();
    return absl::DeadlineExceededError("the deadline passed while the request was running");
  }

 private:
  // One part of the frames of a periodic stream.
  struct Stream {
    const Reservation* owner;
    std::shared_ptr<MeasuredTime> time;
    DeviceStream stream;
  };

  void LogRest(int core, std::chrono::nanoseconds rest) const {
    const auto minutes = std::chrono::duration_cast<std::chrono::minutes>(rest).count();
    Log(Severity::kWarning,
        Cat("backend ", Quoted(backend_), ": core ", core, " is rested for ", minutes, " minutes"));
  }

  void Enqueue(DeviceRun& run, int64_t now) override {
    Stream* const stream = StreamOf(run);
    run.time = stream != nullptr ? stream->time.get() : run.measured_time().get();
    run.stream = stream != nullptr ? &stream->stream : nullptr;
    run.cores = kAnyCore;
    queue_.Add(run, now).IgnoreError();  // It fails only for a job that is tied to cores.
  }

  void Dequeue(DeviceRun& run) override {
    const auto is_run = [&](const Refused& refused) { return refused.run == &run; };
    if (std::erase_if(refused_, is_run) == 0) queue_.Remove(run);
  }

  Refused TakeRefused(int64_t /*now*/) override {
    if (refused_.empty()) return {};
    Refused last = std::move(refused_.back());
    refused_.pop_back();
    return last;
  }

  int64_t Decide(int64_t now) override {
    queue_.Rest(health_.Resting(now));
    while (true) {
      for (DeviceRun* run : runs_) run->is_held = !run->has_begun && !run->CanBegin();
      DeviceQueue::Decision decision = queue_.Next(now);
      auto* const run = static_cast<DeviceRun*>(decision.job);
      if (run == nullptr)
        return refused_.empty() ? std::min(decision.wake_at, health_.NextChange(now)) : 0;
      if (decision.refusal.ok()) {
        run->has_begun = true;
        run->Begin(run->core);
      } else {
        refused_.push_back({run, std::move(decision.refusal)});
      }
    }
  }

  // A reload gives a stream's frames other plans, which then take the place of its only part.
  Stream* StreamOf(const DeviceRun& run) {
    if (run.requests_ticket == nullptr) return nullptr;
    Stream* last = nullptr;
    int parts = 0;
    for (Stream& stream : streams_) {
      if (stream.owner != run.requests_ticket->reservation) continue;
      if (stream.time == run.measured_time()) return &stream;
      last = &stream;
      ++parts;
    }
    return parts == 1 ? last : nullptr;
  }

  void NoteIfRehearsed(const DeviceRun& run, int64_t device_ns) {
    if (run.requests_ticket == nullptr || run.requests_ticket->rehearsal == nullptr) return;
    run.requests_ticket->rehearsal->Note(
        run.time, device_ns, [this, time = run.measured_time()](const Reservation& owner) {
          return Reserve(owner, time);
        });
  }

  absl::StatusOr<std::shared_ptr<void>> Reserve(const Reservation& owner,
                                                const std::shared_ptr<MeasuredTime>& time) {
    const std::lock_guard lock(mutex_);
    const auto entry = streams_.insert(
        streams_.end(), {&owner, time, {.time = time.get(), .period = owner.period}});
    if (absl::Status status = queue_.Open(entry->stream, SteadyNanoseconds()); !status.ok()) {
      streams_.erase(entry);
      return status;
    }
    return std::shared_ptr<void>(&*entry, [this, entry](void*) {
      const std::lock_guard closing(mutex_);
      queue_.Close(entry->stream);
      streams_.erase(entry);
      Review();
    });
  }

  const std::string backend_;
  DeviceQueue queue_;
  CoreHealth health_;
  std::list<Stream> streams_;
  std::vector<Refused> refused_;  // For the arbiter's own thread to drop.
};

}  // namespace

std::unique_ptr<Arbiter> MakeCoreArbiter(std::string backend, const DeviceLimits& limits,
                                         ThreadStarter& threads, int fifo_priority) {
  return std::make_unique<CoreArbiter>(std::move(backend), limits, threads, fifo_priority);
}

}  // namespace nnmux
