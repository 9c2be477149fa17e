#include "daemon/core/stream.h"

#include <algorithm>

#include "daemon/core/core.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// More than a camera has buffers.
constexpr size_t kDefaultQueueLimit = 16;
// Keeps sums of times far from overflow.
constexpr int64_t kLongestPeriod = 3600 * int64_t{1'000'000'000};

absl::Status Cancelled() {
  static const auto* const kStatus =
      new absl::Status(absl::CancelledError("the request was cancelled"));
  return *kStatus;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> Stream::Create(Core& core,
                                                       std::shared_ptr<const CompiledModel> model,
                                                       const StreamArguments& arguments,
                                                       Charge charge) {
  if (arguments.period_ns < 0 || arguments.period_ns > kLongestPeriod) {
    return Invalid("the period is ", arguments.period_ns, " ns, expected 0 to ", kLongestPeriod);
  }
  if (arguments.queue_limit > ring::kSlots) {
    return OverLimit("the queue limit is ", arguments.queue_limit, ", expected at most ",
                     ring::kSlots);
  }
  NNMUX_ASSIGN_OR_RETURN(StreamState state,
                         StreamState::Create(*model, arguments.feedback, std::move(charge)));
  return std::unique_ptr<Stream>(new Stream(core, std::move(model), arguments, std::move(state)));
}

Stream::Stream(Core& core, std::shared_ptr<const CompiledModel> model,
               const StreamArguments& arguments, StreamState state)
    : core_(core),
      model_(std::move(model)),
      priority_(arguments.priority),
      period_ns_(arguments.period_ns),
      newest_wins_(arguments.newest_wins),
      queue_limit_(arguments.queue_limit != 0 ? arguments.queue_limit : kDefaultQueueLimit),
      full_(OverLimit("the stream's queue is full: its limit is ", queue_limit_)),
      state_(std::move(state)) {
  queue_.reserve(queue_limit_);
}

const absl::Status& Stream::Dropped() {
  static const auto* const kStatus =
      new absl::Status(absl::AbortedError("the frame was dropped for a newer one"));
  return *kStatus;
}

absl::StatusOr<const Stream::Grant*> Stream::GrantOnce(
    const std::function<absl::StatusOr<Grant>()>& obtain) {
  const std::lock_guard lock(grant_mutex_);
  if (!grant_) {
    NNMUX_ASSIGN_OR_RETURN(grant_, obtain());
    reserved_ns_ = grant_->reservation->cost;
  }
  return &*grant_;
}

void Stream::Submit(Invocation& frame) {
  std::unique_lock lock(mutex_);
  if (frame.cancelled || (!newest_wins_ && queue_.size() == queue_limit_)) {
    lock.unlock();
    return frame.End(frame.cancelled ? Cancelled() : full_);
  }
  if (current_ == nullptr) {
    current_ = &frame;
    state_.Attach(frame);
    lock.unlock();
    return frame.Start();
  }
  Invocation* replaced = nullptr;
  if (newest_wins_ && !queue_.empty()) {
    replaced = queue_.back();
    queue_.clear();
  }
  const bool current_dropped = newest_wins_ && current_->DropUnlessBegun();
  const int64_t alarm = MayExpireInQueue(frame) ? frame.deadline() : kNever;
  queue_.push_back(&frame);
  Core& core = core_;  // Once the frames have ended, the stream may be gone.
  lock.unlock();
  if (replaced != nullptr) replaced->End(Dropped());
  if (current_dropped) core.ReviewRequests();
  core.stream_timer.WakeAt(alarm);
}

bool Stream::MayExpireInQueue(const Invocation& frame) const {
  const auto outlasts = [&](const Invocation* earlier) {
    return earlier->deadline() > frame.deadline();
  };
  return outlasts(current_) || std::any_of(queue_.begin(), queue_.end(), outlasts);
}

Invocation* Stream::Finish(bool keep_state) {
  const std::lock_guard lock(mutex_);
  if (keep_state) state_.Commit();
  if (queue_.empty()) return current_ = nullptr;
  current_ = queue_.front();
  queue_.erase(queue_.begin());
  state_.Attach(*current_);
  return current_;
}

int64_t Stream::EndOverdueFrames() {
  static const auto* const kExpired = new absl::Status(
      absl::DeadlineExceededError("the deadline passed while the request was queued"));
  while (true) {
    const int64_t now = SteadyNanoseconds();
    int64_t next_deadline = kNever;
    std::unique_lock lock(mutex_);
    const auto found = std::find_if(queue_.begin(), queue_.end(), [&](const Invocation* frame) {
      next_deadline = std::min(next_deadline, frame->deadline());
      return frame->cancelled || frame->deadline() <= now;
    });
    if (found == queue_.end()) return next_deadline;
    Invocation& frame = **found;
    queue_.erase(found);
    lock.unlock();
    frame.End(frame.cancelled ? Cancelled() : *kExpired);
  }
}

void Stream::Count(const RunRecord& record) {
  ++frames_;
  if (record.dropped) ++dropped_;
  if (record.missed) ++missed_;
}

void Stream::ResetState() {
  const std::lock_guard lock(mutex_);
  state_.Reset();
}

}  // namespace nnmux
