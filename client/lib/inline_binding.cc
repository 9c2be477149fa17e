#include "client/lib/inline_binding.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "absl/cleanup/cleanup.h"

namespace nnmux::client {

absl::StatusOr<std::unique_ptr<BoundModel>> InlineBinding::Create(BindingSpec spec) {
  NNMUX_ASSIGN_OR_RETURN(InlineRegions regions, InlineRegions::Of(spec));
  if (spec.stream == nullptr && spec.model->stateful()) {
    NNMUX_ASSIGN_OR_RETURN(spec.stream, RemoteStream::Open(spec.model, {}, "nnmux_binding_reset"));
  }
  NNMUX_ASSIGN_OR_RETURN(Planned plan,
                         PlanInline(*spec.model, spec.stream.get(), regions.tensors()));
  NNMUX_RETURN_IF_ERROR(regions.Fit(plan));
  UniqueFd finished(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!finished.valid()) return ErrnoStatus("creating the binding's fd");
  return std::unique_ptr<BoundModel>(
      new InlineBinding(std::move(spec), std::move(regions), std::move(plan), std::move(finished)));
}

InlineBinding::InlineBinding(BindingSpec spec, InlineRegions regions, Planned plan,
                             UniqueFd finished)
    : BoundModel(*spec.model->connection(), std::move(plan.outputs), std::move(plan.mappings)),
      spec_(std::move(spec)),
      regions_(std::move(regions)),
      finished_(std::move(finished)) {}

InlineBinding::~InlineBinding() {
  if (!thread_.joinable()) return;
  latest_->Cancel();
  thread_.join();
}

absl::StatusOr<InlineBinding::Itinerary> InlineBinding::Prepare(const RunSpec& run) {
  Itinerary itinerary = {.flight = std::make_shared<Flight>(
                             run.deadline_ns != 0 ? run.deadline_ns : spec_.deadline_ns),
                         .earlier_frames = std::vector<std::shared_ptr<Flight>>()};
  // If this run is refused here, none may be chained on the one before in its place.
  if (const std::lock_guard lock(mutex_); latest_ != nullptr) latest_.reset();
  if (run.after != nullptr) {
    NNMUX_RETURN_IF_ERROR(CheckPredecessor(*run.after));
    const auto& after = static_cast<const InlineBinding&>(*run.after);
    const std::lock_guard lock(after.mutex_);
    itinerary.predecessor = after.latest_;
    if (itinerary.predecessor == nullptr) return NoPredecessor();
  }
  if (run.fence >= 0) {
    itinerary.fence.Reset(fcntl(run.fence, F_DUPFD_CLOEXEC, 0));
    if (!itinerary.fence.valid())
      return Invalid("options.fence is ", run.fence, ", expected an open fd");
  }
  if (spec_.stream != nullptr) itinerary.earlier_frames = spec_.stream->Join(itinerary.flight);
  const std::lock_guard lock(mutex_);
  latest_ = itinerary.flight;
  return itinerary;
}

absl::Status InlineBinding::Run(const RunSpec& run) {
  NNMUX_RETURN_IF_ERROR(Enter(State::kIdle));
  const absl::Cleanup leave = [this] { state_ = State::kIdle; };
  NNMUX_ASSIGN_OR_RETURN(const Itinerary itinerary, Prepare(run));
  Fly(itinerary);
  return latest_->result();
}

absl::Status InlineBinding::Submit(const RunSpec& run) {
  NNMUX_RETURN_IF_ERROR(Enter(State::kIdle));
  const absl::Cleanup leave = [this] {
    state_ = thread_.joinable() ? State::kSubmitted : State::kIdle;
  };
  NNMUX_ASSIGN_OR_RETURN(Itinerary prepared, Prepare(run));
  try {
    thread_ = std::thread([this, itinerary = std::move(prepared)] {
      Fly(itinerary);
      eventfd_write(finished_.get(), 1);
    });
  } catch (const std::exception& error) {
    latest_->Finish(OverLimit("starting the run's thread: ", error.what()));
    return latest_->result();
  }
  return absl::OkStatus();
}

std::optional<absl::Status> InlineBinding::Wait(int timeout_ms) {
  NNMUX_RETURN_IF_ERROR(Enter(State::kSubmitted));
  if (!AwaitFd(finished_.get(), POLLIN,
               timeout_ms < 0 ? Clock::time_point::max()
                              : Clock::now() + std::chrono::milliseconds(timeout_ms))) {
    state_ = State::kSubmitted;
    return std::nullopt;
  }
  eventfd_t count = 0;
  eventfd_read(finished_.get(), &count);
  thread_.join();
  absl::Status result = latest_->result();
  state_ = State::kIdle;
  return result;
}

absl::Status InlineBinding::Cancel() {
  const std::lock_guard lock(mutex_);
  if (latest_ != nullptr) latest_->Cancel();
  return absl::OkStatus();
}

absl::Status InlineBinding::Reset() {
  return spec_.stream != nullptr ? spec_.stream->Reset() : absl::OkStatus();
}

void InlineBinding::Fly(const Itinerary& itinerary) noexcept {
  try {
    itinerary.flight->Finish(Attempt(itinerary));
  } catch (const std::exception& error) {
    itinerary.flight->Finish(OverLimit(error.what()));
  }
}

absl::Status InlineBinding::Attempt(const Itinerary& itinerary) {
  Flight& flight = *itinerary.flight;
  NNMUX_RETURN_IF_ERROR(itinerary.earlier_frames.status());
  if (itinerary.fence.valid()) NNMUX_RETURN_IF_ERROR(flight.AwaitFence(itinerary.fence.get()));
  if (itinerary.predecessor != nullptr) {
    NNMUX_RETURN_IF_ERROR(flight.Await(*itinerary.predecessor, /*needs_success=*/true));
  }
  for (const std::shared_ptr<Flight>& earlier : *itinerary.earlier_frames) {
    NNMUX_RETURN_IF_ERROR(flight.Await(*earlier, /*needs_success=*/false));
  }
  const absl::Cleanup end_access = [this] { regions_.EndAccess(); };
  NNMUX_RETURN_IF_ERROR(regions_.BeginAccess());
  NNMUX_ASSIGN_OR_RETURN(const int64_t deadline_ns, flight.TakeOff());
  // A call that is given up may still finish, and a cancelled run must leave the state as it was.
  const bool has_state = spec_.stream != nullptr && spec_.stream->state() != nullptr;
  NNMUX_ASSIGN_OR_RETURN(
      const Answer answer,
      InferInline(*spec_.model, spec_.stream.get(), regions_.Gather(), spec_.priority, deadline_ns,
                  has_state ? nullptr : &flight.interruption()));
  NNMUX_RETURN_IF_ERROR(Record(answer, itinerary.submitted));
  return regions_.Scatter(answer.outputs);
}

absl::Status InlineBinding::Record(const Answer& answer, Clock::time_point submitted) {
  const auto is_as_planned = [](const Output& output, const PlannedOutput& planned) {
    return output.type == planned.type && (!planned.shape || output.shape == *planned.shape);
  };
  if (!std::equal(answer.outputs.begin(), answer.outputs.end(), planned_.begin(), planned_.end(),
                  is_as_planned) ||
      answer.mappings != mappings_) {
    return absl::FailedPreconditionError(
        "the model now gives these inputs other shapes; bind it again");
  }
  const std::lock_guard lock(mutex_);
  for (size_t index = 0; index < outputs_.size(); ++index) {
    outputs_[index].shape = answer.outputs[index].shape;
  }
  times_ = answer.times;
  SetOverhead(times_, Clock::now() - submitted);
  return absl::OkStatus();
}

}  // namespace nnmux::client
