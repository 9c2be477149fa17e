#include "daemon/monitor/monitor.h"

#include "daemon/core/core.h"
#include "daemon/core/invocation.h"

namespace nnmux {

absl::Status Monitor::Configure(const MetricsConfig& /*config*/, const Core& /*core*/) {
  return absl::OkStatus();
}
void Monitor::Stop() {}
void Monitor::OnSlice(const Ticket& /*ticket*/, int /*core*/, int64_t /*begin*/, int64_t /*end*/) {}

void Monitor::OnFinished(const Requester& requester, const CompiledModel& model,
                         const Ticket& /*ticket*/, const RunRecord& record) {
  if (requester.session != nullptr) requester.session->stats.Add(record);
  requester.peer.tenant->stats.Add(record);
  model.stats.Add(record);
}

}  // namespace nnmux
