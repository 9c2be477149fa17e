#include <unistd.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_split.h"
#include "backends/cpu/cpu_backend.h"
#include "daemon/monitor/census.h"
#include "daemon/monitor/json.h"
#include "daemon/monitor/reports.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// `row`, followed by the fields that every row has.
Json WithUsage(Json row, const Usage& usage, int64_t now) {
  const Counts& counts = usage.counts;
  row["runs"] = counts.runs();
  row["wait_us"] = counts.wait.sum_ns.get() / 1000;
  row["busy_us"] = counts.compute.sum_ns.get() / 1000;
  row["device_us"] = counts.device_ns.get() / 1000;
  row["misses"] = counts.misses.get();
  row["drops"] = counts.ended(Outcome::kDropped);
  row["errors"] = counts.errors();
  row["queued"] = usage.queued;
  row["running"] = usage.running;
  row["oldest_us"] = (now - std::min(now, usage.oldest_submitted_ns)) / 1000;
  return row;
}

Json WithMemory(Json row, const MemoryUse& memory) {
  row["buffer_bytes"] = memory.buffers;
  row["model_bytes"] = memory.models;
  row["working_bytes"] = memory.working;
  row["memory_bytes"] = memory.total();
  return row;
}

Json Clients(Census& census, int64_t now) {
  Json rows = Json::array();
  for (const auto& [session, models, memory] : census.clients) {
    const Peer& peer = session->peer();
    const TenantBook::Client& client = census.books[peer.tenant->name].clients[session->id()];
    Json row = {{"id", session->id()},
                {"uid", peer.is_remote() ? Json() : Json(peer.uid)},
                {"pid", peer.pid},
                {"process", session->process_name()},
                {"tenant", peer.tenant->name},
                {"class", Name(client.request != 0 ? client.priority : peer.default_priority())},
                {"model", client.model},
                {"models", models},
                {"buffers", session->account().used(Resource::kBuffers)},
                {"bindings", session->account().used(Resource::kBindings)}};
    rows.push_back(WithUsage(WithMemory(std::move(row), memory), client.usage, now));
  }
  return rows;
}

Json Models(const Census& census, int64_t now) {
  Json rows = Json::array();
  for (const auto& [id, label, model, condition, clients] : census.models) {
    Usage usage;
    for (const auto& [tenant, book] : census.books) {
      const auto found = book.models.find(id);
      if (found != book.models.end()) usage.Add(found->second.usage);
    }
    rows.push_back(WithUsage({{"id", id},
                              {"digest", condition.digest},
                              {"label", label},
                              {"named", !model->history->name.empty()},
                              {"format", model->format},
                              {"device", model->device},
                              {"clients", clients},
                              {"suspended", condition.suspended},
                              {"pinned", condition.pinned},
                              {"weight_bytes", model->executable->weight_bytes()},
                              {"resident_bytes", condition.resident_bytes},
                              {"file_bytes", condition.file_bytes}},
                             usage, now));
  }
  return rows;
}

Json TenantRows(Census& census, int64_t now) {
  // One that has left stays, so that short-lived clients show.
  for (const auto& [name, book] : census.books) {
    if (!name.empty()) census.tenants.try_emplace(name);
  }
  Json rows = Json::array();
  for (const auto& [name, tenant] : census.tenants) {
    Usage usage;
    for (const auto& [series, part] : census.books[name].series) usage.Add(part);
    rows.push_back(WithUsage(
        WithMemory({{"name", name}, {"clients", tenant.clients}}, tenant.memory), usage, now));
  }
  return rows;
}

// `row` has the device's name.
Json WithClasses(Json row, const Census& census, int64_t now) {
  const std::string name = row["name"];
  PerPriority<Usage> by_class;
  for (const auto& [tenant, book] : census.books) {
    for (const auto& [series, usage] : book.series) {
      if (series.device == name) by_class[series.priority].Add(usage);
    }
  }
  Usage all;
  Json classes;
  for (const Priority priority : kPriorities) {
    all.Add(by_class[priority]);
    classes[std::string(Name(priority))] = WithUsage(Json::object(), by_class[priority], now);
  }
  row = WithUsage(std::move(row), all, now);
  row["classes"] = std::move(classes);
  return row;
}

// The CPU, and then each other device, or list of them, that a model is or has been on.
Json DeviceRows(const Core& core, const Peer& caller, const Census& census, int64_t now) {
  const std::string cpu(core.cpu->name());
  std::set<std::string> others;
  for (const auto& each : census.models) others.insert(each.model->device);
  for (const auto& [tenant, book] : census.books) {
    for (const auto& [series, usage] : book.series) others.insert(series.device);
  }
  others.erase(cpu);
  Json rows = Json::array();
  const auto add = [&](const std::string& name, double reserved) {
    int cores = 0;
    for (const absl::string_view part : absl::StrSplit(name, ','))
      cores += part == cpu ? core.pool->threads() : 1;
    rows.push_back(WithClasses({{"name", name},
                                {"cores", cores},
                                {"reserved", caller.is_admin ? Json(reserved) : Json()},
                                {"fifo", core.pool->has_fifo()},
                                {"fifo_error", std::string(core.pool->fifo_status().message())}},
                               census, now));
  };
  add(cpu, core.cpu_admission.Reserved());
  for (const std::string& name : others) add(name, 0);
  return rows;
}

Json BackendRows(const Workers& workers) {
  Json rows = Json::array();
  for (const BackendReport& report : workers.Survey(/*probe=*/false)) {
    const absl::StatusOr<DeviceInfo>& device = report.device;
    rows.push_back(
        {{"name", report.name},
         {"state", report.state},
         {"device", device.ok() ? Cat(device->name, " (", device->runtime_version, ")") : ""},
         {"cores", device.ok() ? device->cores : 0},
         {"notes", device.ok() ? device->notes : std::vector<std::string>()},
         {"reason", std::string(device.status().message())},
         {"sandbox", report.sandbox},
         {"workers", report.workers},
         {"restarts", report.restarts},
         {"last_fault", report.last_fault}});
  }
  return rows;
}

Json AllocatorRows(const Allocators& allocators) {
  Json rows = Json::array();
  for (const auto& [name, state, device, reason, fix] : allocators.Survey()) {
    rows.push_back(
        {{"name", name}, {"state", state}, {"device", device}, {"reason", reason}, {"fix", fix}});
  }
  return rows;
}

}  // namespace

std::string StatusReport(const Core& core, const Peer& caller) {
  Census census(core, caller);
  const int64_t now = SteadyNanoseconds();
  const std::optional<std::string> only_tenant = OnlyTenantFor(caller);
  Json status = {{"version", NNMUX_VERSION},
                 {"pid", getpid()},
                 {"threads", core.pool->threads()},
                 {"simd", CpuSimdTarget()},
                 {"uptime_s", (now - core.started_ns) / 1'000'000'000},
                 {"uptime_us", (now - core.started_ns) / 1000},
                 {"only_tenant", only_tenant ? Json(*only_tenant) : Json()},
                 {"named_models", census.model_names}};
  status["devices"] = DeviceRows(core, caller, census, now);
  status["backends"] = BackendRows(core.workers);
  status["allocators"] = AllocatorRows(core.allocators);
  status["tenants"] = TenantRows(census, now);
  status["clients"] = Clients(census, now);
  status["models"] = Models(census, now);
  for (const char* field : {"buffers", "buffer_bytes", "bindings"}) {
    uint64_t total = 0;
    for (const Json& client : status["clients"]) total += client[field].get<uint64_t>();
    status[field] = total;
  }
  return Dump(status);
}

}  // namespace nnmux
