#include "client/lib/binding.h"

#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#include "absl/cleanup/cleanup.h"
#include "base/relax.h"

namespace nnmux::client {
namespace {

// Nothing wakes a futex when the daemon is killed, so a sleeper looks at the socket this often.
constexpr std::chrono::milliseconds kLivenessCheck(200);
// A run that comes later than this after the one before first asks the kernel whether the daemon is
// still there, so that a restart between two runs fails neither. No daemon restarts faster, and the
// question takes a thousandth of this.
constexpr std::chrono::milliseconds kBackToBack(1);

}  // namespace

absl::StatusOr<std::unique_ptr<Binding>> Binding::Create(BindingSpec spec) {
  Connection& connection = *spec.model->connection();
  NNMUX_ASSIGN_OR_RETURN(const uint16_t slot, connection.TakeSlot());
  absl::StatusOr<Attachment> first = spec.Attach();
  if (!first.ok()) {
    connection.ReturnSlot(slot);
    return first.status();
  }
  return std::unique_ptr<Binding>(new Binding(std::move(spec), slot, *std::move(first)));
}

Binding::Binding(BindingSpec spec, uint16_t slot, Attachment first)
    : BoundModel(*spec.model->connection(), std::move(first.bound.outputs),
                 std::move(first.bound.mappings)),
      spec_(std::move(spec)),
      slot_(slot),
      state_claim_(spec_.stream              ? spec_.stream->state()
                   : spec_.model->stateful() ? &own_state_
                                             : nullptr),
      priority_(first.bound.priority),
      session_(std::move(first.session)),
      handle_(first.bound.binding) {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (!outputs_[index].shape) data_dependent_outputs_.push_back(index);
  }
}

Binding::~Binding() {
  if (session_ != nullptr) session_->Call(&Control::Release, handle_).IgnoreError();
  if (state_ == State::kSubmitted) SleepUntilDone();
  spec_.model->connection()->ReturnSlot(slot_);
}

absl::Status Binding::Run(const RunSpec& run) {
  NNMUX_RETURN_IF_ERROR(Start(run, /*flags=*/0));
  while (!session_->ring().IsDone(slot_)) {
    if (!SpinOnce()) return Collect(SleepUntilDone());
  }
  return Collect(/*done=*/true);
}

absl::Status Binding::Submit(const RunSpec& run) {
  NNMUX_RETURN_IF_ERROR(Start(run, ring::kNotify));
  state_ = State::kSubmitted;
  return absl::OkStatus();
}

std::optional<absl::Status> Binding::Wait(int timeout_ms) {
  if (state_ == State::kIdle) NNMUX_RETURN_IF_ERROR(ReportEnd());
  NNMUX_RETURN_IF_ERROR(Enter(State::kSubmitted));
  const bool late = session_->ring().IsDone(slot_);
  if (AwaitNotice(timeout_ms)) return Collect(session_->ring().IsDone(slot_), late);
  state_ = State::kSubmitted;
  return std::nullopt;
}

absl::Status Binding::Cancel() {
  // A caller that had read an earlier run's number must not overwrite a later one, here or in the
  // daemon.
  const std::lock_guard cancelling(cancel_mutex_);
  const uint32_t sequence = sequence_;
  if (state_ == State::kIdle) return absl::OkStatus();
  last_cancelled_ = sequence;
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Session> session = session_;
  const channel::Request request = {channel::Kind::kCancel, sequence, handle_};
  lock.unlock();
  // A run that is still waiting for the next daemon looks at `last_cancelled_` once it has one.
  return session != nullptr ? session->Exchange(request).status() : absl::OkStatus();
}

absl::Status Binding::Reset() {
  if (spec_.stream != nullptr) return spec_.stream->Reset();
  if (state_claim_ == nullptr) return absl::OkStatus();
  NNMUX_RETURN_IF_ERROR(Enter(State::kIdle));
  // The state is the daemon's binding's. If no new one can be had, the old one carries on.
  const absl::Cleanup leave = [this] { state_ = State::kIdle; };
  NNMUX_RETURN_IF_ERROR(Reattach());
  own_state_.Renew(session_->id());
  return absl::OkStatus();
}

absl::StatusOr<int> Binding::PolledFd() {
  // With no daemon there is nothing to hear yet, and the next run opens the socket.
  if (const absl::Status opened = OpenNotifier(); !absl::IsUnavailable(opened)) {
    NNMUX_RETURN_IF_ERROR(opened);
  }
  const std::lock_guard lock(mutex_);
  return notifier_.PolledFd();
}

absl::Status Binding::Start(const RunSpec& run, uint16_t flags) {
  NNMUX_RETURN_IF_ERROR(Enter(State::kIdle));
  absl::Cleanup leave = [this] { state_ = State::kIdle; };
  const uint32_t sequence = sequence_.load(std::memory_order_relaxed) + 1;
  sequence_.store(sequence, std::memory_order_release);
  // If this run is refused here, none may be chained on the one before in its place.
  last_pushed_.store({}, std::memory_order_relaxed);

  const Clock::time_point before = std::exchange(pushed_at_, Clock::now());
  if (session_ == nullptr || !session_->takes_work() ||
      (pushed_at_ - before > kBackToBack && session_->HasHungUp())) {
    Detach();
    NNMUX_RETURN_IF_ERROR(Reattach());
    if (last_cancelled_ == sequence) return absl::CancelledError("the run was cancelled");
  }
  if (state_claim_ != nullptr) NNMUX_RETURN_IF_ERROR(state_claim_->Check(session_->id()));
  if (flags == ring::kNotify) NNMUX_RETURN_IF_ERROR(OpenNotifier());
  NNMUX_RETURN_IF_ERROR(Push(run, {handle_, slot_, flags, sequence,
                                   run.deadline_ns != 0 ? run.deadline_ns : spec_.deadline_ns}));
  std::move(leave).Cancel();
  return absl::OkStatus();
}

absl::Status Binding::Push(const RunSpec& run, ring::Submission entry) {
  ring::Queue queue = priority_ == NNMUX_REALTIME ? ring::Queue::kRealtime : ring::Queue::kOrdinary;
  const bool is_gated = run.fence >= 0 || run.after != nullptr;
  if (is_gated) NNMUX_RETURN_IF_ERROR(Gate(run, entry, queue));
  const bool awake = session_->ring().Push(entry, queue);
  last_pushed_.store({static_cast<uint32_t>(session_->id()), static_cast<uint16_t>(entry.sequence),
                      static_cast<uint16_t>(queue == ring::Queue::kRealtime)},
                     std::memory_order_release);
  // A background run gets no core that its client spins on, and a realtime one may want them all.
  const bool may_spin = priority_ == NNMUX_NORMAL && !is_gated;
  const Spin spin = may_spin ? PlanSpin(last_run_, awake, sched_getcpu()) : Spin();
  spin_until_ = pushed_at_ + std::chrono::nanoseconds(spin.nanoseconds);
  spin_yields_ = spin.yielding;
  return absl::OkStatus();
}

absl::Status Binding::Gate(const RunSpec& run, ring::Submission& entry, ring::Queue& queue) {
  if (run.after != nullptr) {
    NNMUX_RETURN_IF_ERROR(CheckPredecessor(*run.after));
    const auto& after = static_cast<const Binding&>(*run.after);
    const Pushed earlier = after.last_pushed_.load(std::memory_order_acquire);
    if (earlier.session == 0) return NoPredecessor();
    if (earlier.session != static_cast<uint32_t>(session_->id())) {
      return absl::UnavailableError(
          "the daemon has restarted since the run of options.after; submit that again first");
    }
    entry.flags |= ring::kChained;
    entry.after_slot = after.slot_;
    entry.after_sequence = earlier.sequence;
    if (!session_->ring().IsDone(entry.after_slot)) {
      queue = earlier.is_realtime != 0 ? ring::Queue::kRealtime : ring::Queue::kOrdinary;
    }
  }
  if (!gate_.valid()) {
    NNMUX_ASSIGN_OR_RETURN(
        gate_, session_->AskForFd({.kind = channel::Kind::kOpenGate, .handle = handle_}));
  }
  if (run.fence < 0) return absl::OkStatus();
  entry.flags |= ring::kFenced;
  const auto send = [&] {
    return channel::Send(gate_.get(), channel::FenceMessage{entry.sequence},
                         std::span(&run.fence, 1));
  };
  absl::Status sent = send();
  if (absl::IsUnavailable(sent)) {
    // Runs that are refused at once can come faster than the daemon discards their fences.
    constexpr int kPatienceMs = 5000;
    pollfd room = {.fd = gate_.get(), .events = POLLOUT};
    if (poll(&room, 1, kPatienceMs) == 1) sent = send();
  }
  if (sent.ok()) return sent;
  if (absl::IsUnavailable(sent)) return session_->Diagnose(sent);
  return Invalid("options.fence is ", run.fence, ", which cannot be sent: ", sent.message());
}

absl::Status Binding::Reattach() {
  const auto outgrown = [] {
    return CannotRestore("binding",
                         absl::FailedPreconditionError(
                             "the model now gives these inputs other shapes; bind it again"));
  };
  absl::StatusOr<Attachment> attached = spec_.Attach();
  if (absl::IsOutOfRange(attached.status())) return outgrown();
  NNMUX_ASSIGN_OR_RETURN(Attachment next, std::move(attached));
  if (next.bound.outputs != planned_ || next.bound.mappings != mappings_) {
    next.session->Call(&Control::Release, next.bound.binding).IgnoreError();
    return outgrown();
  }
  Detach();
  priority_ = next.bound.priority;
  last_run_ = {};
  const std::lock_guard lock(mutex_);
  session_ = std::move(next.session);
  handle_ = next.bound.binding;
  return absl::OkStatus();
}

void Binding::Detach() {
  gate_.Reset();
  std::unique_lock lock(mutex_);
  notifier_.Detach();
  const std::shared_ptr<Session> session = std::exchange(session_, nullptr);
  lock.unlock();
  // The daemon lets go of all that a session held when it ends.
  if (session != nullptr && !session->HasHungUp()) {
    session->Call(&Control::Release, handle_).IgnoreError();
  }
}

absl::Status Binding::OpenNotifier() {
  const std::lock_guard lock(mutex_);
  if (session_ == nullptr || notifier_.socket() >= 0) return absl::OkStatus();
  NNMUX_ASSIGN_OR_RETURN(UniqueFd socket, session_->AskForFd({.kind = channel::Kind::kOpenNotifier,
                                                              .handle = handle_}));
  return notifier_.Attach(std::move(socket));
}

absl::Status Binding::ReportEnd() {
  std::unique_lock lock(mutex_);
  // A dying daemon's sockets close one by one, and the application may have woken for this one.
  const bool is_over = session_ != nullptr &&
                       (session_->HasHungUp() || AwaitFd(notifier_.socket(), /*events=*/0, {}));
  if (!is_over || !Enter(State::kIdle).ok()) return absl::OkStatus();
  lock.unlock();
  return Collect(/*done=*/false);
}

bool Binding::SpinOnce() const {
  if (Clock::now() >= spin_until_) return false;
  if (spin_yields_) {
    sched_yield();
  } else {
    Relax();
  }
  return true;
}

bool Binding::SleepUntilDone() {
  while (!session_->ring().Sleep(slot_, kLivenessCheck)) {
    if (session_->HasHungUp()) return session_->ring().IsDone(slot_);
  }
  return true;
}

bool Binding::AwaitNotice(int timeout_ms) {
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(timeout_ms);
  char notice = 0;
  while (recv(notifier_.socket(), &notice, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (timeout_ms >= 0 && left <= 0) return false;
    if (SpinOnce()) continue;
    pollfd readable = {.fd = notifier_.socket(), .events = POLLIN};
    poll(&readable, 1, timeout_ms < 0 ? -1 : static_cast<int>(left));
  }
  return true;
}

absl::Status Binding::Collect(bool done, bool late) {
  const ring::Record& record = session_->ring().record(slot_);
  absl::Status status = done ? record.ToStatus() : absl::OkStatus();
  // The daemon cancels a run unasked, or forgets a live binding, only when it ends the session.
  if (!done || absl::IsNotFound(status) ||
      (absl::IsCancelled(status) && last_cancelled_ != sequence_)) {
    status = session_->MarkLost();
    Detach();
  } else {
    ReadRecord(record, late);
    // The second is what a chained run gets when the session's end cancels its predecessor.
    if (absl::IsUnavailable(status) || absl::IsFailedPrecondition(status)) {
      status = session_->Diagnose(status);
    }
  }
  state_.store(State::kIdle, std::memory_order_release);
  return status;
}

void Binding::ReadRecord(const ring::Record& record, bool late) {
  const int64_t in_daemon = record.finished_ns - record.submitted_ns;
  last_run_ = {in_daemon, record.cpu, record.core_is_free != 0};
  const std::lock_guard lock(mutex_);
  times_ = {.submitted_ns = record.submitted_ns,
            .started_ns = record.started_ns,
            .finished_ns = record.finished_ns,
            .queue_ns = in_daemon - record.compute_ns,
            .compute_ns = record.compute_ns,
            .device_ns = record.device_ns,
            .missed = record.missed};
  const Clock::time_point finished_at(std::chrono::nanoseconds(record.finished_ns));
  SetOverhead(times_, (late ? std::min(finished_at, Clock::now()) : Clock::now()) - pushed_at_);
  size_t word = 0;
  for (const size_t index : data_dependent_outputs_) {
    std::optional<Shape>& shape = outputs_[index].shape;
    if (const auto extents = record.NextShape(word)) {
      (shape ? *shape : shape.emplace()).assign(extents->begin(), extents->end());
    } else {
      shape.reset();
    }
  }
}

bool Binding::is_attached() const {
  const std::lock_guard lock(mutex_);
  return session_ != nullptr;
}

}  // namespace nnmux::client
