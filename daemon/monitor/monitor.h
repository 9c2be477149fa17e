#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/config/config.h"
#include "daemon/monitor/ledger.h"
#include "daemon/monitor/meter.h"
#include "daemon/monitor/metrics_server.h"
#include "daemon/monitor/timeline.h"
#include "daemon/scheduler/cpu_policy.h"

namespace nnmux {

class Core;
struct Peer;

// The tenant whose work alone `peer` may see, or nothing if it may see all.
std::optional<std::string> OnlyTenantFor(const Peer& peer);

// Counts every request, for `nnmux top` and Prometheus, and records the timeline. Thread-safe, but
// for Configure() and Stop(), which must not overlap.
class Monitor final : public SliceObserver {
 public:
  // At start-up and on each reload. A failure changes nothing.
  absl::Status Configure(const MetricsConfig& config, const Core& core);
  // Stops reading `core`.
  void Stop();

  // For an Invocation's Ticket::meter. It allocates, so it is not for pool threads.
  Meter NewMeter(const Requester& requester, const CompiledModel& model);
  void OnSlice(const Ticket& ticket, int core, int64_t begin, int64_t end) override;

  Ledger& ledger() { return ledger_; }

  // Records for `milliseconds`, or until the recorder is full or `give_up` says so.
  absl::StatusOr<Recording> Record(const Peer& viewer, uint32_t milliseconds,
                                   const std::function<bool()>& give_up);

 private:
  Recorders recorders_;
  Ledger ledger_;
  std::string listen_;
  std::unique_ptr<MetricsServer> server_;
};

}  // namespace nnmux
