#include "daemon/monitor/reports.h"

#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "daemon/monitor/json.h"

namespace nnmux {
namespace {

// The first run warms caches and touches the arena; a few more make the least time steady.
constexpr uint32_t kDefaultRuns = 10;
constexpr uint32_t kMostRuns = 10'000;

// Keeps each step's least time. A run that took another path through the graph replaces the rest.
void KeepFastest(std::vector<StepReport>& fastest, std::vector<StepReport> latest) {
  const auto same = [](const StepReport& a, const StepReport& b) {
    return a.name == b.name && a.op == b.op;
  };
  if (std::equal(fastest.begin(), fastest.end(), latest.begin(), latest.end(), same)) {
    for (size_t index = 0; index < latest.size(); ++index) {
      latest[index].nanoseconds = std::min(latest[index].nanoseconds, fastest[index].nanoseconds);
    }
  }
  fastest = std::move(latest);
}

Json PlacedNodes(const Placement& placement) {
  Json nodes = Json::array();
  for (const Placement::Entry& node : placement.nodes) {
    nodes.push_back({{"name", Printable(node.name)},
                     {"op", Printable(node.op)},
                     {"device", node.device},
                     {"reason", Printable(node.reason)}});
  }
  return nodes;
}

Json NotesOf(const CompiledModel& model) {
  Json notes = Json::array();
  for (const std::string& note : model.device_notes) notes.push_back(Printable(note));
  for (const std::string& note : model.placement->notes) notes.push_back(Printable(note));
  return notes;
}

}  // namespace

absl::StatusOr<std::string> ExplainReport(const Core& core, InlineRun& request, uint32_t runs,
                                          const std::function<bool()>& abandoned) {
  if (runs > kMostRuns) return OverLimit("runs is ", runs, ", expected at most ", kMostRuns);
  if (runs == 0) runs = kDefaultRuns;
  std::vector<StepReport> fastest;
  int64_t total_ns = INT64_MAX;
  for (uint32_t run = 0; run < runs; ++run) {
    std::vector<StepReport> latest;
    NNMUX_RETURN_IF_ERROR(request.Run(abandoned, &latest));
    total_ns = std::min(total_ns, request.record().compute_ns);
    KeepFastest(fastest, std::move(latest));
  }

  const CompiledModel& model = request.model();
  Json steps = Json::array();
  for (const StepReport& step : fastest) {
    steps.push_back({{"name", Printable(step.name)},
                     {"op", Printable(step.op)},
                     {"device", step.device.empty() ? model.device : step.device},
                     {"inputs", step.input_shapes},
                     {"outputs", step.output_shapes},
                     {"tasks", step.tasks},
                     {"calls", step.calls},
                     {"us", Microseconds(step.nanoseconds)}});
  }
  const Json report = {{"format", model.format},
                       {"device", model.device},
                       {"simd", CpuSimdTarget()},
                       {"threads", core.pool->threads()},
                       {"runs", runs},
                       {"weight_bytes", model.executable->weight_bytes()},
                       {"arena_bytes", request.plan().arena_bytes()},
                       {"total_us", Microseconds(total_ns)},
                       {"steps", steps},
                       {"partitions", model.placement->partitions},
                       {"placement", PlacedNodes(*model.placement)},
                       {"notes", NotesOf(model)}};
  return Dump(report);
}

}  // namespace nnmux
