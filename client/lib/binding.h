#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "client/lib/binding_spec.h"
#include "client/lib/bound_model.h"
#include "client/lib/notifier.h"
#include "client/lib/spin.h"

namespace nnmux::client {

// The client's side of a binding: one slot in the ring. It binds again when a run finds its session
// over.
class Binding final : public BoundModel {
 public:
  static absl::StatusOr<std::unique_ptr<Binding>> Create(BindingSpec spec);
  ~Binding() override;

  absl::Status Run(const RunSpec& run) override;
  absl::Status Submit(const RunSpec& run) override;
  std::optional<absl::Status> Wait(int timeout_ms) override;
  absl::Status Cancel() override;
  absl::Status Reset() override;
  absl::StatusOr<int> PolledFd() override;

  // False from the end of a session until it has been bound in another.
  bool is_attached() const;

 private:
  // Names a run that was pushed, for another to be chained on.
  struct Pushed {
    uint32_t session = 0;  // The low bits of its id, or 0 for no run.
    uint16_t sequence = 0;
    uint16_t is_realtime = 0;
  };

  Binding(BindingSpec spec, uint16_t slot, Attachment first);

  // Takes the binding and pushes a run. After a failure it is idle again.
  absl::Status Start(const RunSpec& run, uint16_t flags);
  absl::Status Push(const RunSpec& run, ring::Submission entry);
  // Makes the entry wait for the run's fence and predecessor, which may change its queue.
  absl::Status Gate(const RunSpec& run, ring::Submission& entry, ring::Queue& queue);

  absl::Status Reattach();
  void Detach();
  absl::Status OpenNotifier();
  // For an idle binding: the news that the session is over, once.
  absl::Status ReportEnd();

  // Waits for a moment. Returns false, at once, if the caller should sleep instead.
  bool SpinOnce() const;
  // Returns false if the session ended first.
  bool SleepUntilDone();
  // Returns false if the time ran out first.
  bool AwaitNotice(int timeout_ms);
  // Reads the result, and leaves the binding idle. `late` says that it has been lying there.
  absl::Status Collect(bool done, bool late = false);
  void ReadRecord(const ring::Record& record, bool late);

  const BindingSpec spec_;
  const uint16_t slot_;
  std::vector<size_t> data_dependent_outputs_;
  StateClaim own_state_{"nnmux_binding_reset"};
  StateClaim* const state_claim_;  // That or the stream's; null if the runs have no state.

  // Numbers the runs, so that a cancellation can name one.
  std::atomic<uint32_t> sequence_ = 0;
  std::atomic<uint32_t> last_cancelled_ = 0;
  std::mutex cancel_mutex_;
  std::atomic<Pushed> last_pushed_{Pushed{0, 0, 0}};

  // These are the owner's.
  nnmux_priority priority_;  // As the daemon settled it.
  UniqueFd gate_;
  LastRun last_run_;
  Clock::time_point pushed_at_;
  Clock::time_point spin_until_;
  bool spin_yields_ = false;

  // `mutex_` guards the rest. Only the owner changes these two, so it may read them without the
  // lock.
  std::shared_ptr<Session> session_;
  Handle handle_;
  Notifier notifier_;  // Only the owner takes its socket away.
};

}  // namespace nnmux::client
