#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <vector>

#include "client/lib/connection.h"

namespace nnmux::client {

class BoundModel;

struct RunSpec {
  int64_t deadline_ns = 0;  // 0 stands for the binding's.
  int fence = -1;
  const BoundModel* after = nullptr;
};

// What the C API needs of a binding: a Binding to a local daemon, or an InlineBinding to a remote
// one. Thread-safe; a call that meets another thread's run fails.
class BoundModel {
 public:
  // Cancels a submitted run, and waits until it has stopped.
  virtual ~BoundModel() = default;

  virtual absl::Status Run(const RunSpec& run) = 0;
  virtual absl::Status Submit(const RunSpec& run) = 0;
  // Nothing if the run is still going. A negative timeout is endless.
  virtual std::optional<absl::Status> Wait(int timeout_ms) = 0;
  virtual absl::Status Cancel() = 0;
  virtual absl::Status Reset() = 0;
  virtual absl::StatusOr<int> PolledFd() = 0;

  // With the last run's shape, if that depends on the data.
  absl::StatusOr<PlannedOutput> output(size_t index) const;
  nnmux_times times() const;
  const std::vector<FrameMapping>& mappings() const { return mappings_; }

 protected:
  enum class State { kIdle, kSubmitted, kInCall };

  BoundModel(const Connection& connection, std::vector<PlannedOutput> planned,
             std::vector<FrameMapping> mappings);

  // Takes the binding for one call. The thread that has done so owns what no lock guards.
  absl::Status Enter(State expected) {
    State found = expected;
    return state_.compare_exchange_strong(found, State::kInCall) ? absl::OkStatus() : Busy(found);
  }
  // If OK, `after` is of this one's class.
  absl::Status CheckPredecessor(const BoundModel& after) const;
  static absl::Status NoPredecessor();

  const std::vector<PlannedOutput> planned_;
  const std::vector<FrameMapping> mappings_;
  std::atomic<State> state_ = State::kIdle;
  mutable std::mutex mutex_;
  std::vector<PlannedOutput> outputs_;
  nnmux_times times_ = {};

 private:
  static absl::Status Busy(State found);

  const Connection& connection_;
};

// Sets the overhead of a run for which its caller waited `whole`.
inline void SetOverhead(nnmux_times& times, std::chrono::nanoseconds whole) {
  times.overhead_ns = std::max<int64_t>(whole.count() - times.queue_ns - times.compute_ns, 0);
}

}  // namespace nnmux::client
