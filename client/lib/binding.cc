#include "client/lib/binding.h"

#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

namespace nnmux::client {
namespace {

using Clock = std::chrono::steady_clock;

// Nothing wakes a futex when the daemon is killed, so a sleeper looks at the socket this often.
constexpr std::chrono::milliseconds kLivenessCheck(200);

void Relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

absl::StatusOr<std::vector<RegionSpec>> ToSpecs(std::span<const Region> regions,
                                                const Remote& model, std::string_view list) {
  std::vector<RegionSpec> specs;
  for (const Region& region : regions) {
    const Remote& buffer = region.buffer->remote();
    if (buffer.connection() != model.connection()) {
      return Invalid(list, "[", specs.size(), "].buffer belongs to another client than the model");
    }
    specs.push_back({region.tensor, buffer.handle(), region.offset, region.size});
  }
  return specs;
}

}  // namespace

void SetOverhead(nnmux_times& times, std::chrono::nanoseconds whole) {
  times.overhead_ns = std::max<int64_t>(whole.count() - times.queue_ns - times.compute_ns, 0);
}

absl::StatusOr<std::unique_ptr<Binding>> Binding::Create(std::shared_ptr<const Remote> model,
                                                         std::span<const Region> inputs,
                                                         std::span<const Region> outputs,
                                                         BindOptions options) {
  Connection& connection = *model->connection();
  NNMUX_ASSIGN_OR_RETURN(const auto input_specs, ToSpecs(inputs, *model, "inputs"));
  NNMUX_ASSIGN_OR_RETURN(const auto output_specs, ToSpecs(outputs, *model, "outputs"));
  NNMUX_ASSIGN_OR_RETURN(const uint16_t slot, connection.TakeSlot());
  auto bound =
      connection.Call(&Control::Bind, model->handle(), input_specs, output_specs, options.route());
  if (!bound.ok()) {
    connection.ReturnSlot(slot);
    return bound.status();
  }
  std::unique_ptr<Binding> binding(
      new Binding(std::move(model), slot, *std::move(bound), std::move(options)));
  if (binding->priority_ == NNMUX_REALTIME) {
    NNMUX_RETURN_IF_ERROR(connection.OpenRealtimeQueue(binding->remote_.handle()));
  }
  for (const std::span<const Region> regions : {inputs, outputs}) {
    for (const Region& region : regions) binding->buffers_.push_back(region.buffer);
  }
  return binding;
}

Binding::Binding(std::shared_ptr<const Remote> model, uint16_t slot, Bound bound,
                 BindOptions options)
    : model_(std::move(model)),
      options_(std::move(options)),
      priority_(bound.priority),
      remote_(model_->connection(), bound.binding),
      connection_(*model_->connection()),
      slot_(slot),
      outputs_(std::move(bound.outputs)) {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (!outputs_[index].shape) data_dependent_outputs_.push_back(index);
  }
}

Binding::~Binding() {
  remote_.Release();
  if (state_ == State::kSubmitted) SleepUntilDone();
  connection_.ReturnSlot(slot_);
}

absl::Status Binding::Enter(State expected) {
  State found = expected;
  if (state_.compare_exchange_strong(found, State::kInCall)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      found == State::kInCall ? "another thread is running or waiting on this binding"
      : found == State::kIdle
          ? "no run has been submitted on this binding"
          : "this binding's submitted run has not been collected by nnmux_wait");
}

absl::Status Binding::Run(int64_t deadline_ns) {
  NNMUX_RETURN_IF_ERROR(Enter(State::kIdle));
  if (connection_.lost()) return Collect(/*done=*/false);
  Push(/*flags=*/0, deadline_ns);
  while (!connection_.ring().IsDone(slot_)) {
    if (!SpinOnce()) return Collect(SleepUntilDone());
  }
  return Collect(/*done=*/true);
}

absl::Status Binding::Submit(int64_t deadline_ns) {
  NNMUX_RETURN_IF_ERROR(NotifierFd().status());
  NNMUX_RETURN_IF_ERROR(Enter(State::kIdle));
  if (connection_.lost()) return Collect(/*done=*/false);
  Push(ring::kNotify, deadline_ns);
  state_ = State::kSubmitted;
  return absl::OkStatus();
}

std::optional<absl::Status> Binding::Wait(int timeout_ms) {
  if (state_ == State::kIdle && connection_.HasHungUp()) return connection_.MarkLost();
  NNMUX_RETURN_IF_ERROR(Enter(State::kSubmitted));
  const bool late = connection_.ring().IsDone(slot_);
  if (AwaitNotice(timeout_ms)) return Collect(connection_.ring().IsDone(slot_), late);
  state_ = State::kSubmitted;
  return std::nullopt;
}

absl::Status Binding::Cancel() {
  // A caller that had read an earlier run's number must not overwrite a later one, here or in the
  // daemon.
  const std::lock_guard lock(cancel_mutex_);
  const uint32_t sequence = sequence_;
  if (state_ == State::kIdle) return absl::OkStatus();
  last_cancelled_ = sequence;
  return connection_.Cancel(remote_.handle(), sequence);
}

absl::StatusOr<int> Binding::NotifierFd() {
  const std::lock_guard lock(mutex_);
  if (!notifier_.valid()) {
    NNMUX_ASSIGN_OR_RETURN(notifier_, connection_.OpenNotifier(remote_.handle()));
  }
  return notifier_.get();
}

void Binding::Push(uint16_t flags, int64_t deadline_ns) {
  const uint32_t sequence = sequence_.load(std::memory_order_relaxed) + 1;
  sequence_.store(sequence, std::memory_order_release);
  pushed_at_ = Clock::now();
  const bool awake = connection_.ring().Push(
      {remote_.handle(), slot_, flags, sequence,
       deadline_ns != 0 ? deadline_ns : options_.deadline_ns},
      priority_ == NNMUX_REALTIME ? ring::Queue::kRealtime : ring::Queue::kOrdinary);
  // A background run gets no core that its client spins on, and a realtime one may want them all.
  const Spin spin = priority_ == NNMUX_NORMAL ? PlanSpin(last_run_, awake, sched_getcpu()) : Spin();
  spin_until_ = pushed_at_ + std::chrono::nanoseconds(spin.nanoseconds);
  spin_yields_ = spin.yielding;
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
  while (!connection_.ring().Sleep(slot_, kLivenessCheck)) {
    if (connection_.HasHungUp()) return connection_.ring().IsDone(slot_);
  }
  return true;
}

bool Binding::AwaitNotice(int timeout_ms) {
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(timeout_ms);
  char notice = 0;
  while (recv(notifier_.get(), &notice, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (timeout_ms >= 0 && left <= 0) return false;
    if (SpinOnce()) continue;
    pollfd readable = {.fd = notifier_.get(), .events = POLLIN};
    poll(&readable, 1, timeout_ms < 0 ? -1 : static_cast<int>(left));
  }
  return true;
}

absl::Status Binding::Collect(bool done, bool late) {
  const ring::Record& record = connection_.ring().record(slot_);
  absl::Status status = done ? record.ToStatus() : absl::OkStatus();
  // The daemon cancels a run unasked, or forgets a live binding, only when it ends the session.
  if (!done || absl::IsNotFound(status) ||
      (absl::IsCancelled(status) && last_cancelled_ != sequence_)) {
    status = connection_.MarkLost();
  } else {
    ReadRecord(record, late);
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

absl::StatusOr<PlannedOutput> Binding::output(size_t index) const {
  const std::lock_guard lock(mutex_);
  if (index < outputs_.size()) return outputs_[index];
  return Invalid("there is no output ", index, "; the model has ", outputs_.size());
}

nnmux_times Binding::times() const {
  const std::lock_guard lock(mutex_);
  return times_;
}

}  // namespace nnmux::client
