#include "daemon/core/invocation.h"

#include "daemon/core/core.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

std::atomic<uint64_t> next_request_id = 1;

}  // namespace

Invocation::Invocation(Core& core, Requester requester, std::shared_ptr<const CompiledModel> model)
    : core_(core),
      requester_(std::move(requester)),
      model_(std::move(model)),
      run_charge_(requester_.NewCharge()) {
  priority = requester_.peer.default_priority();
  owner = &ticket_;
}

void Invocation::Cancel() {
  cancelled = true;
  core_.cpu->Review();
}

void Invocation::Launch(Execution& execution) {
  submitted_ns_ = SteadyNanoseconds();
  started_ns = 0;
  ticket_ = {.client = requester_.cpu_time().get(),
             .priority = priority,
             .cancelled = &cancelled,
             .request_id = next_request_id.fetch_add(1, std::memory_order_relaxed)};
  others_at_launch_ = core_.activity.Enter();
  absl::Status refusal = core_.activity.Admit();
  if (refusal.ok()) refusal = run_charge_.Add(Resource::kRequests);
  if (!refusal.ok()) return Complete(std::move(refusal));
  execution.Start(*this);
}

absl::Status Invocation::ReserveWorkingMemory(size_t bytes) {
  if (bytes <= working_bytes_) return absl::OkStatus();
  NNMUX_RETURN_IF_ERROR(run_charge_.Add(Resource::kWorkingBytes, bytes - working_bytes_));
  working_bytes_ = bytes;
  return absl::OkStatus();
}

void Invocation::Complete(absl::Status status) {
  const int64_t now = SteadyNanoseconds();
  const RunRecord record{.priority = priority,
                         .code = status.code(),
                         .submitted_ns = submitted_ns_,
                         .started_ns = started_ns != 0 ? started_ns : now,
                         .finished_ns = now,
                         .compute_ns = ticket_.occupied,
                         .device_ns = ticket_.busy,
                         .missed = now > ticket_.deadline};
  run_charge_.Clear();
  working_bytes_ = 0;
  core_.monitor->OnFinished(requester_, *model_, ticket_, record);
  Activity& activity = core_.activity;
  OnResult(std::move(status), record);
  activity.Leave();
}

}  // namespace nnmux
