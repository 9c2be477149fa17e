#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "client/lib/connection.h"
#include "client/lib/shared_buffer.h"
#include "client/lib/spin.h"

namespace nnmux::client {

struct Region {
  TensorSpec tensor;
  std::shared_ptr<const SharedBuffer> buffer;
  size_t offset = 0;
  size_t size = 0;
};

struct BindOptions {
  Route route() const { return {stream ? stream->handle() : 0, priority}; }

  std::shared_ptr<const Remote> stream;  // May be null.
  nnmux_priority priority = NNMUX_DEFAULT_PRIORITY;
  int64_t deadline_ns = 0;
};

// Sets the overhead of a run for which its caller waited `whole`.
void SetOverhead(nnmux_times& times, std::chrono::nanoseconds whole);

// The client's side of a binding: one slot in the ring. Thread-safe; a call that meets another
// thread's run fails.
class Binding {
 public:
  static absl::StatusOr<std::unique_ptr<Binding>> Create(std::shared_ptr<const Remote> model,
                                                         std::span<const Region> inputs,
                                                         std::span<const Region> outputs,
                                                         BindOptions options);
  // Cancels a submitted run, and waits until it has stopped.
  ~Binding();

  // A deadline of 0 stands for the binding's.
  absl::Status Run(int64_t deadline_ns);
  absl::Status Submit(int64_t deadline_ns);
  // Nothing if the run is still going. A negative timeout is endless.
  std::optional<absl::Status> Wait(int timeout_ms);
  absl::Status Cancel();
  absl::StatusOr<int> NotifierFd();

  // With the last run's shape, if that depends on the data.
  absl::StatusOr<PlannedOutput> output(size_t index) const;
  nnmux_times times() const;

 private:
  enum class State { kIdle, kSubmitted, kInCall };

  Binding(std::shared_ptr<const Remote> model, uint16_t slot, Bound bound, BindOptions options);

  absl::Status Enter(State expected);
  void Push(uint16_t flags, int64_t deadline_ns);
  // Waits for a moment. Returns false, at once, if the caller should sleep instead.
  bool SpinOnce() const;
  // Returns false if the session ended first.
  bool SleepUntilDone();
  // Returns false if the time ran out first.
  bool AwaitNotice(int timeout_ms);
  // Reads the result, and leaves the binding idle. `late` says that it has been lying there.
  absl::Status Collect(bool done, bool late = false);
  void ReadRecord(const ring::Record& record, bool late);

  const std::shared_ptr<const Remote> model_;
  std::vector<std::shared_ptr<const SharedBuffer>> buffers_;
  const BindOptions options_;
  const nnmux_priority priority_;  // As the daemon settled it.
  Remote remote_;
  Connection& connection_;
  const uint16_t slot_;
  std::vector<size_t> data_dependent_outputs_;

  // Numbers the runs, so that a cancellation can name one.
  std::atomic<uint32_t> sequence_ = 0;
  std::atomic<uint32_t> last_cancelled_ = 0;
  std::mutex cancel_mutex_;

  // The thread that sets kInCall owns the fields after it.
  std::atomic<State> state_ = State::kIdle;
  LastRun last_run_;
  std::chrono::steady_clock::time_point pushed_at_;
  std::chrono::steady_clock::time_point spin_until_;
  bool spin_yields_ = false;

  mutable std::mutex mutex_;
  UniqueFd notifier_;
  std::vector<PlannedOutput> outputs_;
  nnmux_times times_ = {};
};

}  // namespace nnmux::client
