#include "daemon/core/invocation.h"

#include "daemon/core/conversions.h"
#include "daemon/core/core.h"
#include "daemon/core/stream.h"
#include "daemon/core/trial.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// The tensors between a run's parts lie in a memfd: one for its conversions, and one for its model.
constexpr int kFdsBetweenParts = 2;

std::atomic<uint64_t> next_request_id = 1;

}  // namespace

absl::Status PlannedExecution::ReserveMemory(size_t bytes) {
  if (bytes <= memory_bytes) return absl::OkStatus();
  NNMUX_RETURN_IF_ERROR(memory.Add(Resource::kWorkingBytes, bytes - memory_bytes));
  memory_bytes = bytes;
  return absl::OkStatus();
}

Invocation::Invocation(Core& core, Requester requester, Target target)
    : core_(core),
      requester_(std::move(requester)),
      target_(std::move(target)),
      planned_(std::make_shared<PlannedExecution>(
          PlannedExecution{requester_.NewCharge(), requester_.NewCharge()})),
      meter_(core.monitor->NewMeter(requester_, Invocation::model())),
      run_charge_(requester_.NewCharge()) {
  priority = target_.priority;
  owner = &ticket_;
}

absl::Status Invocation::MakePlan(const CheckedInputs& given) {
  NNMUX_ASSIGN_OR_RETURN(planned_->plan, target_.PlanFor(given.shapes));
  outputs.resize(plan().output_shapes().size());
  // Each state takes one input and one output.
  inputs.resize(target_.inputs().size() + outputs.size() - target_.outputs().size());
  for (Output& each : outputs) each.shape.reserve(kMaxRank);
  return absl::OkStatus();
}

absl::Status Invocation::Admit(const CheckedInputs& given) {
  const Account& account =
      requester_.session ? requester_.session->account() : *requester_.peer.tenant->limits;
  NNMUX_RETURN_IF_ERROR(WithContext(
      account.CheckFits(Resource::kWorkingBytes, plan().arena_bytes()), "one run's arena"));
  NNMUX_RETURN_IF_ERROR(
      WithContext(planned_->kept_memory.Add(Resource::kWorkingBytes, plan().kept_bytes()),
                  "the tensors between a run's parts"));
  if (plan().kept_bytes() > 0) {
    NNMUX_RETURN_IF_ERROR(planned_->kept_memory.Add(Resource::kFds, kFdsBetweenParts));
  }
  planned_->execution = plan().NewExecution();
  if (target_.priority != Priority::kRealtime) return absl::OkStatus();
  if (target_.stream && target_.stream->needs_grant() && !target_.is_trial)
    return JoinPeriodicStream(given);
  return planned_->ReserveMemory(plan().arena_bytes());
}

absl::Status Invocation::JoinPeriodicStream(const CheckedInputs& given) {
  const auto obtain = [&]() -> absl::StatusOr<Stream::Grant> {
    Charge charge = requester_.NewCharge();
    std::vector<std::string> copies;
    for (size_t index = 0; index < given.bytes.size(); ++index) {
      NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kBufferBytes, given.bytes[index]));
      copies.emplace_back(reinterpret_cast<const char*>(input(index)), given.bytes[index]);
    }
    Target measured = target_;
    measured.is_trial = true;
    InlineRun trial(core_, requester_, std::move(measured), requester_.NewCharge(), SIZE_MAX);
    NNMUX_ASSIGN_OR_RETURN(auto reservation, MeasureAndAdmit(core_, trial, given.shapes, copies));
    // The frames take over the trial's arena, which is warm.
    return Stream::Grant{given.shapes, std::move(reservation), Of(trial).planned_,
                         target_.conversions};
  };
  NNMUX_ASSIGN_OR_RETURN(const Stream::Grant* const grant, target_.stream->GrantOnce(obtain));
  if (!Conversions::Alike(target_.conversions.get(), grant->conversions.get())) {
    return Invalid(
        "the frames or strides differ from those that the periodic stream was admitted with");
  }
  for (size_t index = 0; index < given.shapes.size(); ++index) {
    if (given.shapes[index] == grant->shapes[index]) continue;
    return Invalid(PortLabel("input", target_.inputs()[index]), " has the shape ",
                   ToString(given.shapes[index]), ", but the periodic stream was admitted with ",
                   ToString(grant->shapes[index]));
  }
  planned_ = grant->execution;
  reservation_ = grant->reservation.get();
  return absl::OkStatus();
}

void Invocation::StopIfCancelled() {
  if (target_.stream) target_.stream->EndOverdueFrames();
  core_.ReviewRequests();
}

void Invocation::Launch(int64_t deadline_ns) {
  submitted_ns_ = SteadyNanoseconds();
  started_ns = 0;
  phase_.store(Phase::kQueued, std::memory_order_relaxed);
  // The configuration may have changed since the class was granted.
  priority = std::max(target_.priority, requester_.peer.highest_priority());
  const bool has_deadline = deadline_ns > 0 && deadline_ns < kNever - submitted_ns_;
  ticket_ = {.client = requester_.cpu_time().get(),
             .priority = priority,
             .deadline = has_deadline ? submitted_ns_ + deadline_ns : kNever,
             .cancelled = &cancelled,
             .reservation = priority == Priority::kRealtime ? reservation_ : nullptr,
             .rehearsal = rehearsal_,
             .meter = &meter_};
  meter_.OnSubmitted(next_request_id.fetch_add(1, std::memory_order_relaxed), priority,
                     submitted_ns_);
  others_at_launch_ = core_.activity.Enter();
  absl::Status refusal = core_.activity.Admit();
  if (refusal.ok()) refusal = run_charge_.Add(Resource::kRequests);
  if (!refusal.ok()) return End(std::move(refusal));
  target_.stream ? target_.stream->Submit(*this) : Start();
}

bool Invocation::DropUnlessBegun() {
  Phase queued = Phase::kQueued;
  if (!phase_.compare_exchange_strong(queued, Phase::kDropped)) return false;
  cancelled = true;
  OnDropped();
  return true;
}

// A run asks this before its first step, so it also marks the point after which none is dropped.
absl::Status Invocation::ReserveWorkingMemory(size_t bytes) {
  if (target_.stream && target_.stream->newest_wins() && phase_ != Phase::kBegun) {
    Phase queued = Phase::kQueued;
    if (!phase_.compare_exchange_strong(queued, Phase::kBegun)) return Stream::Dropped();
  }
  return planned_->ReserveMemory(bytes);
}

void Invocation::Complete(absl::Status status) {
  planned_->execution->End();
  if (target_.priority != Priority::kRealtime) {
    planned_->memory.Clear();
    planned_->memory_bytes = 0;
  }
  OnExecuted(std::move(status));
}

void Invocation::Conclude(absl::Status status) {
  Stream* const stream = target_.stream.get();
  if (stream == nullptr) return End(Review(std::move(status)));

  if (phase_ == Phase::kDropped) status = Stream::Dropped();
  if (status.ok() || absl::IsOutOfRange(status)) {
    if (absl::Status misfit = stream->state().CheckShapes(*this); !misfit.ok())
      status = std::move(misfit);
  }
  status = Review(std::move(status));
  Invocation* const next = stream->Finish(/*keep_state=*/status.ok() && !target_.is_trial);
  End(std::move(status));
  if (next != nullptr) next->Start();
}

void Invocation::End(absl::Status status) {
  const int64_t now = SteadyNanoseconds();
  Stream* const stream = target_.stream.get();
  const bool overran =
      stream != nullptr && stream->period_ns() > 0 && now - submitted_ns_ > stream->period_ns();
  const bool dropped = absl::IsAborted(status);
  const RunRecord record{.priority = priority,
                         .code = status.code(),
                         .submitted_ns = submitted_ns_,
                         .started_ns = started_ns != 0 ? started_ns : now,
                         .finished_ns = now,
                         .compute_ns = std::min(ticket_.occupied, now - submitted_ns_),
                         .device_ns = ticket_.busy,
                         .missed = !dropped && (now >= ticket_.deadline || overran),
                         .dropped = dropped};
  run_charge_.Clear();
  if (target_.is_trial) {
    meter_.OnTrialFinished();
  } else {
    meter_.OnFinished(record);
    if (stream != nullptr) stream->Count(record);
  }
  Activity& activity = core_.activity;
  OnResult(std::move(status), record);
  activity.Leave();
}

}  // namespace nnmux
