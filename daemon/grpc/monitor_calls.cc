#include "daemon/grpc/calls.h"
#include "daemon/monitor/reports.h"

namespace nnmux::calls {

absl::Status GetStatus(Core& core, const Caller& caller, const v1::GetStatusRequest& /*request*/,
                       v1::Report& response) {
  response.set_json(StatusReport(core, caller.peer()));
  return absl::OkStatus();
}

absl::Status GetMetrics(Core& /*core*/, const Caller& /*caller*/,
                        const v1::GetMetricsRequest& /*request*/, v1::Metrics& /*response*/) {
  return Unsupported("there are no metrics");
}

absl::Status Trace(Core& /*core*/, const Caller& /*caller*/, const v1::TraceRequest& /*request*/,
                   v1::Report& /*response*/) {
  return Unsupported("there is no timeline");
}

}  // namespace nnmux::calls
