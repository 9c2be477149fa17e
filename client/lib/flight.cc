#include "client/lib/flight.h"

#include <poll.h>

#include <condition_variable>
#include <mutex>

namespace nnmux::client {
namespace {

using namespace std::chrono_literals;

// These two are the daemon's own.
constexpr uint32_t kDefaultQueueLimit = 16;
constexpr auto kLongestFence = 5s;
// How soon a run that waits for a fence notices that it has been cancelled.
constexpr auto kFenceSlice = 10ms;

struct Shared {
  std::mutex mutex;
  std::condition_variable changed;
};

// Never destroyed, as a run may still be going when the program exits.
Shared& shared() {
  static auto* const kShared = new Shared;
  return *kShared;
}

std::optional<Clock::time_point> DeadlineIn(int64_t nanoseconds) {
  if (nanoseconds == 0 || nanoseconds > INT64_MAX / 4) return std::nullopt;
  return Clock::now() + std::chrono::nanoseconds(nanoseconds);
}

}  // namespace

Flight::Flight(int64_t deadline_ns) : deadline_(DeadlineIn(deadline_ns)) {}

absl::Status Flight::CheckLocked() const {
  if (!stop_.ok() || !deadline_ || Clock::now() < *deadline_) return stop_;
  return absl::DeadlineExceededError("the run missed its deadline before it could be sent");
}

absl::Status Flight::Check() const {
  const std::lock_guard lock(shared().mutex);
  return CheckLocked();
}

absl::Status Flight::Await(const Flight& earlier, bool needs_success) const {
  std::unique_lock lock(shared().mutex);
  shared().changed.wait_until(lock, deadline_.value_or(Clock::time_point::max()),
                              [&] { return earlier.result_ || !stop_.ok(); });
  NNMUX_RETURN_IF_ERROR(CheckLocked());
  const absl::Status outcome = earlier.result_.value_or(absl::OkStatus());
  if (!needs_success || outcome.ok()) return absl::OkStatus();
  return absl::FailedPreconditionError(Cat("the run that it follows failed: ", outcome.message()));
}

absl::Status Flight::AwaitFence(int fence) const {
  const Clock::time_point limit = deadline_.value_or(Clock::now() + kLongestFence);
  while (!AwaitFd(fence, POLLIN, std::min<Clock::time_point>(limit, Clock::now() + kFenceSlice))) {
    if (Clock::now() >= limit)
      return absl::DeadlineExceededError("the fence did not signal in time");
    NNMUX_RETURN_IF_ERROR(Check());
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Flight::TakeOff() {
  const std::lock_guard lock(shared().mutex);
  NNMUX_RETURN_IF_ERROR(CheckLocked());
  has_taken_off_ = true;
  return deadline_
             ? std::max<int64_t>(std::chrono::nanoseconds(*deadline_ - Clock::now()).count(), 1)
             : 0;
}

void Flight::Cancel() {
  interruption_.Request();
  const std::lock_guard lock(shared().mutex);
  stop_.Update(absl::CancelledError("the run was cancelled"));
  shared().changed.notify_all();
}

void Flight::Finish(absl::Status result) {
  const std::lock_guard lock(shared().mutex);
  result_ = std::move(result);
  shared().changed.notify_all();
}

absl::Status Flight::result() const {
  const std::lock_guard lock(shared().mutex);
  return result_.value_or(absl::InternalError("the run has not finished"));
}

absl::StatusOr<std::vector<std::shared_ptr<Flight>>> FlightQueue::Join(
    std::shared_ptr<Flight> flight, const StreamSpec& spec) {
  const std::lock_guard lock(shared().mutex);
  std::erase_if(flights_, [](const std::shared_ptr<Flight>& old) {
    return old->result_ || (!old->has_taken_off_ && !old->stop_.ok());
  });
  // The first counts as started, however soon its thread gets to it.
  while (spec.newest_wins && flights_.size() > 1 && !flights_.back()->has_taken_off_) {
    flights_.back()->stop_ = absl::AbortedError("the frame was dropped for a newer one");
    flights_.pop_back();
    ++dropped_;
    shared().changed.notify_all();
  }
  const uint32_t limit = spec.queue_limit != 0 ? spec.queue_limit : kDefaultQueueLimit;
  if (flights_.size() > limit) {
    return OverLimit("over the stream's queue_limit of ", limit, " waiting frames");
  }
  std::vector<std::shared_ptr<Flight>> earlier = flights_;
  flights_.push_back(std::move(flight));
  return earlier;
}

void FlightQueue::AddTo(nnmux_stream_stats& stats) const {
  const std::lock_guard lock(shared().mutex);
  stats.frames += dropped_;
  stats.dropped += dropped_;
}

}  // namespace nnmux::client
