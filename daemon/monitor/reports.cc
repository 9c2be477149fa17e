#include "daemon/monitor/reports.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "backends/cpu/cpu_backend.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

using Json = nlohmann::ordered_json;

// The first run warms caches and touches the arena; a few more make the least time steady.
constexpr uint32_t kDefaultRuns = 10;
constexpr uint32_t kMostRuns = 10'000;

double Microseconds(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; }

// The models that one caller can see, in the order met.
class ModelList {
 public:
  void Add(const CompiledModel& model, const std::string& label, const Session* holder) {
    const auto [found, is_new] = positions_.emplace(model.digest, entries_.size());
    if (is_new) {
      entries_.push_back({{"digest", model.digest},
                          {"label", label},
                          {"format", model.format},
                          {"device", model.device},
                          {"clients", 0},
                          {"weight_bytes", model.executable->weight_bytes()},
                          {"file_bytes", model.FileBytes()}});
    }
    if (holder != nullptr && holders_.emplace(found->second, holder).second) {
      Json& clients = entries_[found->second]["clients"];
      clients = clients.get<int>() + 1;
    }
  }

  const Json& entries() const { return entries_; }

 private:
  Json entries_ = Json::array();
  std::map<std::string, size_t> positions_;
  std::set<std::pair<size_t, const Session*>> holders_;
};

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

}  // namespace

std::string StatusReport(const Core& core, const Peer& caller) {
  ModelList models;
  Json names = Json::array();
  for (const auto& [name, model] : core.named_models.List()) {
    names.push_back(name);
    if (model) models.Add(*model, name, nullptr);
  }

  const auto sessions = core.sessions.VisibleTo(caller);
  Json clients = Json::array();
  for (const std::shared_ptr<const Session>& session : sessions) {
    const auto held = session->Models();
    for (const auto& model : held) models.Add(*model->model, model->label, session.get());
    clients.push_back({{"id", session->id()},
                       {"uid", session->peer().uid},
                       {"pid", session->peer().pid},
                       {"models", held.size()},
                       {"buffers", session->account().used(Resource::kBuffers)},
                       {"buffer_bytes", session->account().used(Resource::kBufferBytes)},
                       {"bindings", session->account().used(Resource::kBindings)},
                       {"runs", session->stats.runs.load()},
                       {"wait_us", session->stats.wait_ns / 1000},
                       {"busy_us", session->stats.busy_ns / 1000}});
  }

  Json status = {{"version", NNMUX_VERSION},
                 {"pid", getpid()},
                 {"threads", core.pool->threads()},
                 {"simd", CpuSimdTarget()},
                 {"uptime_s", (SteadyNanoseconds() - core.started_ns) / 1'000'000'000},
                 {"clients", clients},
                 {"models", models.entries()},
                 {"named_models", names}};
  for (const char* field : {"buffers", "buffer_bytes", "bindings"}) {
    uint64_t total = 0;
    for (const Json& client : clients) total += client[field].get<uint64_t>();
    status[field] = total;
  }
  return status.dump();
}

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
                     {"device", model.device},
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
                       {"steps", steps}};
  return report.dump();
}

}  // namespace nnmux
