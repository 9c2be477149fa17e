#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "client/lib/binding_spec.h"
#include "client/lib/notifier.h"
#include "client/lib/spin.h"

namespace nnmux::client {

class Binding;

struct RunSpec {
  int64_t deadline_ns = 0;  // 0 stands for the binding's.
  int fence = -1;
  const Binding* after = nullptr;
};

// Sets the overhead of a run for which its caller waited `whole`.
void SetOverhead(nnmux_times& times, std::chrono::nanoseconds whole);

// The client's side of a binding: one slot in the ring. It binds again when a run finds its session
// over. Thread-safe; a call that meets another thread's run fails.
class Binding {
 public:
  static absl::StatusOr<std::unique_ptr<Binding>> Create(BindingSpec spec);
  // Cancels a submitted run, and waits until it has stopped.
  ~Binding();

  absl::Status Run(const RunSpec& run);
  absl::Status Submit(const RunSpec& run);
  // Nothing if the run is still going. A negative timeout is endless.
  std::optional<absl::Status> Wait(int timeout_ms);
  absl::Status Cancel();
  absl::Status Reset();
  absl::StatusOr<int> PolledFd();

  // With the last run's shape, if that depends on the data.
  absl::StatusOr<PlannedOutput> output(size_t index) const;
  nnmux_times times() const;
  const std::vector<FrameMapping>& mappings() const { return mappings_; }
  // False from the end of a session until it has been bound in another.
  bool is_attached() const;

 private:
  enum class State { kIdle, kSubmitted, kInCall };

  // Names a run that was pushed, for another to be chained on.
  struct Pushed {
    uint32_t session = 0;  // The low bits of its id, or 0 for no run.
    uint16_t sequence = 0;
    uint16_t is_realtime = 0;
  };

  Binding(BindingSpec spec, uint16_t slot, Attachment first);

  absl::Status Enter(State expected);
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
  const std::vector<PlannedOutput> planned_;
  const std::vector<FrameMapping> mappings_;
  std::vector<size_t> data_dependent_outputs_;
  StateClaim own_state_{"nnmux_binding_reset"};
  StateClaim* const state_claim_;  // That or the stream's; null if the runs have no state.

  // Numbers the runs, so that a cancellation can name one.
  std::atomic<uint32_t> sequence_ = 0;
  std::atomic<uint32_t> last_cancelled_ = 0;
  std::mutex cancel_mutex_;
  std::atomic<Pushed> last_pushed_{Pushed{0, 0, 0}};

  // The thread that sets kInCall owns the fields after it.
  std::atomic<State> state_ = State::kIdle;
  nnmux_priority priority_;  // As the daemon settled it.
  UniqueFd gate_;
  LastRun last_run_;
  Clock::time_point pushed_at_;
  Clock::time_point spin_until_;
  bool spin_yields_ = false;

  mutable std::mutex mutex_;
  // Only the owner changes these two, so it may read them without the lock.
  std::shared_ptr<Session> session_;
  Handle handle_;
  Notifier notifier_;  // Only the owner takes its socket away.
  std::vector<PlannedOutput> outputs_;
  nnmux_times times_ = {};
};

}  // namespace nnmux::client
