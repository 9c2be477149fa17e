#include "daemon/core/gate.h"

#include <fcntl.h>

#include <algorithm>

#include "daemon/core/impatience.h"
#include "exec/spinner.h"
#include "shm/channel.h"
#include "shm/fence.h"
#include "shm/unix_socket.h"

namespace nnmux {
namespace {

// The sync ioctl sleeps if a fence has been attached since the look at the buffer, so it is
// interrupted. Some drivers sleep there for work of their own, so each try gets twice as long.
constexpr int64_t kFirstPatience = 1'000'000;
constexpr int64_t kMostPatience = 32'000'000;

// More than a socket holds by default, and a bound if the client keeps sending.
constexpr int kMostFenceMessages = 512;

absl::Status LeaderFailure(absl::StatusCode code) {
  if (code == absl::StatusCode::kAborted)
    return absl::AbortedError("the run that it follows was dropped");
  return absl::FailedPreconditionError(
      Cat("the run that it follows failed with ", absl::StatusCodeToString(code)));
}

}  // namespace

absl::StatusOr<UniqueFd> Gate::Open() {
  NNMUX_ASSIGN_OR_RETURN(SocketPair pair, SocketPair::Create());
  if (fcntl(pair.ours.get(), F_SETFL, O_NONBLOCK) != 0) return ErrnoStatus("the socket for fences");
  chains_.Prepare();
  socket_ = std::move(pair.ours);
  is_open_ = true;
  return std::move(pair.theirs);
}

void Gate::Arm(const ring::Submission& submission) {
  const bool chained = (submission.flags & ring::kChained) != 0;
  {
    const std::lock_guard lock(mutex_);
    flags_ = submission.flags;
    sequence_ = submission.sequence;
    leader_is_unknown_ = false;
    leader_code_ = chained ? std::nullopt : std::optional(absl::StatusCode::kOk);
  }
  if ((submission.flags & ring::kFenced) != 0) socket_has_news_ = true;
  if (chained && !chains_.Follow({submission.after_slot, submission.after_sequence}, *this)) {
    const std::lock_guard lock(mutex_);
    leader_is_unknown_ = true;
    leader_code_ = absl::StatusCode::kNotFound;
  }
}

void Gate::Enter(int64_t deadline) {
  {
    const std::lock_guard lock(mutex_);
    deadline_ = deadline;
    if (!leader_code_) {
      stage_ = Stage::kFollowing;
      if (deadline != kNever || owner_.IsUnwanted()) waiter_->Wake(*this);
      return;
    }
    if (!PassOrWake()) return;
  }
  owner_.Proceed();
}

bool Gate::OnLeaderEnded(absl::StatusCode code) {
  const std::lock_guard lock(mutex_);
  leader_code_ = code;
  return stage_ == Stage::kFollowing && PassOrWake();
}

// A failure too goes by way of the waiter, or that of a long chain would recurse.
bool Gate::PassOrWake() {
  const bool passes =
      leader_code_ == absl::StatusCode::kOk && (flags_ & ring::kFenced) == 0 && dma_bufs_.empty();
  stage_ = passes ? Stage::kElsewhere : Stage::kAcquiring;
  if (!passes) waiter_->Wake(*this);
  return passes;
}

void Gate::Leave(absl::Status status) {
  if (dma_bufs_.empty()) return owner_.Finish(std::move(status));
  const std::lock_guard lock(mutex_);
  status_ = std::move(status);
  stage_ = Stage::kReleasing;
  waiter_->Wake(*this);
}

void Gate::Disarm() {
  if ((flags_ & ring::kChained) != 0) chains_.Unfollow(*this);
  // The fences of runs that never came to the gate would fill the socket.
  if (socket_has_news_) waiter_->Wake(*this);
}

void Gate::SetStage(Stage stage) {
  gives_up_at_ = 0;
  const std::lock_guard lock(mutex_);
  stage_ = stage;
}

Wait Gate::Step() {
  std::unique_lock lock(mutex_);
  if (stage_ == Stage::kFollowing && (owner_.IsUnwanted() || deadline_ <= SteadyNanoseconds())) {
    stage_ = Stage::kAcquiring;
  }
  const Stage stage = stage_;
  const int64_t deadline = deadline_;
  lock.unlock();
  if (socket_has_news_.exchange(false)) ReceiveFences();
  if (stage == Stage::kElsewhere) return {};
  if (stage == Stage::kFollowing) return {.until = deadline};
  if (stage == Stage::kReleasing) return Release();

  const absl::StatusOr<std::optional<Wait>> wait = Acquire();
  if (wait.ok() && *wait) return **wait;
  awaited_fence_.Reset();
  if (wait.ok()) {
    SetStage(Stage::kElsewhere);
    owner_.Proceed();
    return {};
  }
  status_ = wait.status();
  SetStage(Stage::kReleasing);
  return Release();
}

// A binding has one run at a time, so only the last message can matter.
void Gate::ReceiveFences() {
  for (int count = 0; count < kMostFenceMessages; ++count) {
    pollfd readable = {.fd = socket_.get(), .events = POLLIN};
    if (poll(&readable, 1, 0) != 1) return;
    channel::FenceMessage message;
    absl::StatusOr<std::vector<UniqueFd>> fds = channel::Receive(socket_.get(), message, 1);
    if (absl::IsUnavailable(fds.status()) || absl::IsDeadlineExceeded(fds.status())) return;
    received_sequence_ = message.sequence;
    if (!fds.ok()) {
      received_fence_ = WithContext(fds.status(), "receiving the fence");
    } else if (fds->empty()) {
      received_fence_ = UniqueFd();
    } else if (IsSyncFile(fds->front().get())) {
      received_fence_ = std::move(fds->front());
    } else {
      // It may be slow to close, so it must not be left for the reaper, which all tenants need.
      received_fence_ = Invalid("the fence's fd is not a sync_file");
    }
  }
}

absl::Status Gate::BeginAcquiring() {
  gives_up_at_ = deadline_ != kNever ? deadline_ : SteadyNanoseconds() + kLongestWait;
  patience_ = kFirstPatience;
  std::unique_lock lock(mutex_);
  const std::optional<absl::StatusCode> leader_code = leader_code_;
  lock.unlock();
  if (leader_is_unknown_) {
    return absl::FailedPreconditionError(
        "the run that it should follow is not its binding's latest, or was never submitted");
  }
  if (!leader_code)
    return absl::DeadlineExceededError("the deadline passed before the run that it follows ended");
  if (*leader_code != absl::StatusCode::kOk) return LeaderFailure(*leader_code);
  if ((flags_ & ring::kFenced) == 0) return absl::OkStatus();

  NNMUX_ASSIGN_OR_RETURN(awaited_fence_, std::exchange(received_fence_, UniqueFd()));
  is_implicit_ = false;
  if (!awaited_fence_.valid() || received_sequence_ != sequence_) {
    return Invalid("no fence was sent for run ", sequence_);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Wait>> Gate::Acquire() {
  if (owner_.IsUnwanted()) return absl::CancelledError("the request was cancelled");
  if (gives_up_at_ == 0) NNMUX_RETURN_IF_ERROR(BeginAcquiring());
  if (awaited_fence_.valid()) {
    NNMUX_ASSIGN_OR_RETURN(const bool signalled, HasSignalled(awaited_fence_.get()));
    if (!signalled) return WaitFor(awaited_fence_.get(), POLLIN);
    awaited_fence_.Reset();
  }
  is_implicit_ = true;
  for (; accessed_ < dma_bufs_.size(); ++accessed_) {
    const DmaBuf& buffer = dma_bufs_[accessed_];
    if (!IsReady(buffer.fd, buffer.access)) {
      awaited_fence_ = ExportImplicitFence(buffer.fd, buffer.access);
      if (awaited_fence_.valid()) return WaitFor(awaited_fence_.get(), POLLIN);
      return WaitFor(buffer.fd, ReadyEvent(buffer.access));
    }
    NNMUX_ASSIGN_OR_RETURN(const bool begun, Sync(TryBeginCpuAccess, buffer));
    if (!begun) return WaitFor(buffer.fd, ReadyEvent(buffer.access));
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<Wait>> Gate::WaitFor(int fd, int16_t events) {
  if (SteadyNanoseconds() < gives_up_at_) return Wait{fd, events, gives_up_at_};
  const char* const fence = is_implicit_ ? "a dma-buf's implicit fence" : "the run's fence";
  return absl::DeadlineExceededError(
      deadline_ != kNever ? Cat("the deadline passed before ", fence, " signalled")
                          : Cat(fence, " did not signal within ", kLongestWait / 1'000'000'000,
                                " s, the limit for a run with no deadline"));
}

Wait Gate::Release() {
  if (gives_up_at_ == 0) {
    gives_up_at_ = SteadyNanoseconds() + kLongestWait;
    patience_ = kFirstPatience;
  }
  for (; accessed_ > 0; --accessed_) {
    const DmaBuf& buffer = dma_bufs_[accessed_ - 1];
    absl::StatusOr<bool> ended = Sync(TryEndCpuAccess, buffer);
    if (ended.ok() && !*ended) {
      const int64_t now = SteadyNanoseconds();
      if (now < gives_up_at_) return {.until = now + patience_};
      ended = absl::DeadlineExceededError("a dma-buf's driver would not end the CPU's access");
    }
    status_.Update(ended.status());
  }
  const auto faulted = [](const DmaBuf& buffer) { return buffer.guard->has_faulted(); };
  if (std::any_of(dma_bufs_.begin(), dma_bufs_.end(), faulted)) {
    status_ = absl::FailedPreconditionError(
        "a dma-buf raised SIGBUS: its device has gone, or its driver has taken the memory back");
  }
  absl::Status status = std::exchange(status_, absl::OkStatus());
  SetStage(Stage::kElsewhere);
  owner_.Finish(std::move(status));
  return {};
}

absl::StatusOr<bool> Gate::Sync(decltype(TryBeginCpuAccess)& call, const DmaBuf& buffer) {
  const Impatience impatience(Impatience::Effect::kFail, patience_);
  const absl::StatusOr<bool> done = call(buffer.fd, buffer.access);
  // To a client, the codes of some errnos would mean that its session has ended.
  if (!done.ok()) return absl::FailedPreconditionError(done.status().message());
  if (!*done) patience_ = std::min(2 * patience_, kMostPatience);
  return *done;
}

}  // namespace nnmux
