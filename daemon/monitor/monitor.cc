#include "daemon/monitor/monitor.h"

#include <algorithm>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "daemon/core/invocation.h"
#include "daemon/monitor/metrics.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

constexpr uint32_t kLongestTraceMilliseconds = 60'000;
// How often a recording asks whether to end early.
constexpr int64_t kTraceCheck = 10'000'000;
// Cores report every millisecond, so by then all of the window has been reported.
constexpr std::chrono::milliseconds kLastReports(3);

}  // namespace

std::optional<std::string> OnlyTenantFor(const Peer& peer) {
  return peer.is_admin ? std::nullopt : std::optional(peer.tenant->name);
}

absl::Status Monitor::Configure(const MetricsConfig& config, const Core& core) {
  if (config.listen == listen_) return absl::OkStatus();
  std::unique_ptr<MetricsServer> server;
  if (!config.listen.empty()) {
    const auto metrics = [&core] { return MetricsReport(core, Peer{.is_admin = true}); };
    NNMUX_ASSIGN_OR_RETURN(server, MetricsServer::Start(config.listen, metrics));
  }
  server_ = std::move(server);
  listen_ = config.listen;
  return absl::OkStatus();
}

void Monitor::Stop() {
  server_.reset();
  listen_.clear();
}

Meter Monitor::NewMeter(const Requester& requester, const CompiledModel& model) {
  return {ledger_.Open(SourceOf(requester, model), requester.peer.tenant, requester.session),
          recorders_};
}

void Monitor::OnSlice(const Ticket& ticket, int core, int64_t begin, int64_t end) {
  if (ticket.meter != nullptr) ticket.meter->OnSlice(core, begin, end);
}

absl::StatusOr<Recording> Monitor::Record(const Peer& viewer, uint32_t milliseconds,
                                          const std::function<bool()>& give_up) {
  if (milliseconds == 0 || milliseconds > kLongestTraceMilliseconds) {
    return Invalid("milliseconds is ", milliseconds, ", expected 1 to ", kLongestTraceMilliseconds);
  }
  Recorder& recorder = viewer.is_admin ? recorders_.for_administrators : recorders_.for_tenants;
  if (!recorder.Start()) return OverLimit("another trace is being recorded; try again later");
  absl::Cleanup stop = [&] { recorder.Stop(); };

  Recording recording;
  Interval& window = recording.window;
  window.begin = window.end = SteadyNanoseconds();
  const int64_t until = window.begin + int64_t{milliseconds} * 1'000'000;
  while (window.end < until && !recorder.full() && !give_up()) {
    std::this_thread::sleep_for(
        std::chrono::nanoseconds(std::min(until - window.end, kTraceCheck)));
    window.end = std::min(SteadyNanoseconds(), until);
  }
  const std::vector<TraceEvent> unfinished = ledger_.Unfinished();
  std::this_thread::sleep_for(kLastReports);
  std::move(stop).Cancel();
  recording.events = recorder.Stop();
  // The first event that was lost came after the last that was kept.
  if (recording.events.size() == Recorder::kCapacity && recording.events.back().end < until) {
    recording.overflowed = true;
    window.end = std::clamp(recording.events.back().end, window.begin, window.end);
  }
  recording.events.insert(recording.events.end(), unfinished.begin(), unfinished.end());
  return recording;
}

}  // namespace nnmux
