#pragma once

#include "daemon/config/config.h"
#include "daemon/monitor/run_stats.h"
#include "daemon/scheduler/cpu_policy.h"

namespace nnmux {

class Core;
struct CompiledModel;
struct Requester;

// Counts every request, for `nnmux top` and Prometheus, and records the timeline. Thread-safe.
class Monitor final : public SliceObserver {
 public:
  // At start-up and on each reload. A failure changes nothing.
  absl::Status Configure(const MetricsConfig& config, const Core& core);
  // Stops reading `core`.
  void Stop();

  // These are on every run's path, on pool threads: they never block or allocate.
  void OnSlice(const Ticket& ticket, int core, int64_t begin, int64_t end) override;
  void OnFinished(const Requester& requester, const CompiledModel& model, const Ticket& ticket,
                  const RunRecord& record);
};

}  // namespace nnmux
