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

// The client's side of a binding: one slot in the ring. Thread-safe; a call that meets another
// thread's run fails.
class Binding {
 public:
  static absl::StatusOr<std::unique_ptr<Binding>> Create(std::shared_ptr<const Remote> model,
                                                         std::span<const Region> inputs,
                                                         std::span<const Region> outputs);
  // Cancels a submitted run, and waits until it has stopped.
  ~Binding();

  absl::Status Run();
  absl::Status Submit();
  // A negative timeout is endless.
  absl::Status Wait(int timeout_ms);
  absl::StatusOr<int> NotifierFd();

  // With the last run's shape, if that depends on the data.
  absl::StatusOr<PlannedOutput> output(size_t index) const;
  nnmux_times times() const;

 private:
  enum class State { kIdle, kSubmitted, kInCall };

  Binding(std::shared_ptr<const Remote> model, uint16_t slot, Bound bound);

  absl::Status Enter(State expected);
  void Push(uint16_t flags);
  // Waits for a moment. Returns false, at once, if the caller should sleep instead.
  bool SpinOnce() const;
  // These two return false if the session ended first.
  bool SleepUntilDone();
  absl::StatusOr<bool> AwaitNotice(int timeout_ms);
  // Reads the result, and leaves the binding idle.
  absl::Status Collect(bool done);

  const std::shared_ptr<const Remote> model_;
  std::vector<std::shared_ptr<const SharedBuffer>> buffers_;
  Remote remote_;
  Connection& connection_;
  const uint16_t slot_;
  std::vector<size_t> data_dependent_outputs_;

  // The thread that sets kInCall owns the fields after it.
  std::atomic<State> state_ = State::kIdle;
  LastRun last_run_;
  std::chrono::steady_clock::time_point spin_until_;
  bool spin_yields_ = false;

  mutable std::mutex mutex_;
  UniqueFd notifier_;
  std::vector<PlannedOutput> outputs_;
  nnmux_times times_ = {};
};

}  // namespace nnmux::client
