#include "daemon/grpc/calls.h"
#include "daemon/monitor/metrics.h"
#include "daemon/monitor/reports.h"

namespace nnmux::calls {

absl::Status GetStatus(Core& core, const Caller& caller, const v1::GetStatusRequest& /*request*/,
                       v1::Report& response) {
  response.set_json(StatusReport(core, caller.peer()));
  return absl::OkStatus();
}

absl::Status GetMetrics(Core& core, const Caller& caller, const v1::GetMetricsRequest& /*request*/,
                        v1::Metrics& response) {
  response.set_text(MetricsReport(core, caller.peer()));
  return absl::OkStatus();
}

absl::Status Trace(Core& core, const Caller& caller, const v1::TraceRequest& request,
                   v1::Report& response) {
  // All tenants share one recorder, which it could keep for itself.
  NNMUX_RETURN_IF_ERROR(CheckNotAnonymous(caller.peer(), "record a trace"));
  const auto give_up = [&] { return caller.HasGone() || !core.activity.Admit().ok(); };
  NNMUX_ASSIGN_OR_RETURN(Recording recording,
                         core.monitor->Record(caller.peer(), request.milliseconds(), give_up));
  if (caller.HasGone()) return absl::CancelledError("the caller has gone");
  core.side_threads.Run(caller.requester().cpu_time(), [&] {
    response.set_json(Timeline(std::move(recording), OnlyTenantFor(caller.peer())));
  });
  return absl::OkStatus();
}

}  // namespace nnmux::calls
