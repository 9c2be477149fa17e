// What a local daemon does for a binding's runs, done here for a remote one's: waiting for an
// earlier run, and keeping a stream's in order.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "client/lib/session.h"

namespace nnmux::client {

// One run, from its submission to its end. Thread-safe.
class Flight {
 public:
  // `deadline_ns` counts from now; 0 for none.
  explicit Flight(int64_t deadline_ns);

  // OK while it should go on.
  absl::Status Check() const;
  // These two fail as Check() does. The first also fails if `earlier` does, and `needs_success`.
  absl::Status Await(const Flight& earlier, bool needs_success) const;
  absl::Status AwaitFence(int fence) const;
  // From here on it cannot be dropped. Gives the deadline for the daemon, or 0.
  absl::StatusOr<int64_t> TakeOff();

  void Cancel();
  void Finish(absl::Status result);
  // Once it has finished.
  absl::Status result() const;

  Interruption& interruption() { return interruption_; }

 private:
  friend class FlightQueue;

  absl::Status CheckLocked() const;

  const std::optional<Clock::time_point> deadline_;
  Interruption interruption_;
  // One lock guards these in all flights, since they wait for each other.
  absl::Status stop_;
  bool has_taken_off_ = false;
  std::optional<absl::Status> result_;
};

// The runs of one stream's bindings. Calls can overtake each other, so only one is sent at a time.
// Thread-safe.
class FlightQueue {
 public:
  // Gives those that `flight` must wait for.
  absl::StatusOr<std::vector<std::shared_ptr<Flight>>> Join(std::shared_ptr<Flight> flight,
                                                            const StreamSpec& spec);
  // Adds the frames that the daemon never saw.
  void AddTo(nnmux_stream_stats& stats) const;

 private:
  std::vector<std::shared_ptr<Flight>> flights_;  // Oldest first.
  uint64_t dropped_ = 0;
};

}  // namespace nnmux::client
