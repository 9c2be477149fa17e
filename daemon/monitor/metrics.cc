#include "daemon/monitor/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <limits>
#include <list>

#include "daemon/monitor/census.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

double Seconds(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

Labels With(Labels labels, const char* name, std::string_view value) {
  labels.push_back({name, std::string(value)});
  return labels;
}

// One metric. What is added under equal labels is summed, which is how the overflow labels fill.
class Family {
 public:
  Family(MetricType type, const char* name, const char* help)
      : head_{Cat("nnmux_", name), help, type} {}

  template <typename Number>
  void Add(const Labels& labels, Number value) {
    ClientMetric& metric = metrics_[labels];
    metric.gauge.value = metric.counter.value += static_cast<double>(value);
  }

  void Add(const Labels& labels, const Histogram& times) {
    ClientMetric::Histogram& sum = metrics_[labels].histogram;
    sum.bucket.resize(times.buckets.size());
    uint64_t count = 0;
    for (size_t index = 0; index < times.buckets.size(); ++index) {
      count += times.buckets[index].get();
      sum.bucket[index].cumulative_count += count;
      sum.bucket[index].upper_bound = index < Histogram::kUpperBounds.size()
                                          ? Seconds(Histogram::kUpperBounds[index])
                                          : std::numeric_limits<double>::infinity();
    }
    sum.sample_count += count;
    sum.sample_sum += Seconds(times.sum_ns.get());
  }

  prometheus::MetricFamily Collect() const {
    prometheus::MetricFamily family = head_;
    for (const auto& [labels, metric] : metrics_) family.metric.emplace_back(metric).label = labels;
    return family;
  }

 private:
  const prometheus::MetricFamily head_;
  std::map<Labels, ClientMetric> metrics_;
};

class Families {
 public:
  Family& Counter(const char* name, const char* help) {
    return families_.emplace_back(MetricType::Counter, name, help);
  }
  Family& Gauge(const char* name, const char* help) {
    return families_.emplace_back(MetricType::Gauge, name, help);
  }
  Family& Times(const char* name, const char* help) {
    return families_.emplace_back(MetricType::Histogram, name, help);
  }

  std::string Text() const {
    std::vector<prometheus::MetricFamily> collected;
    for (const Family& family : families_) collected.push_back(family.Collect());
    return prometheus::TextSerializer().Serialize(collected);
  }

 private:
  std::list<Family> families_;
};

std::string TenantLabel(const Census& census, const Peer& viewer, const std::string& tenant) {
  if (!viewer.is_admin) return tenant;
  const auto found = census.books.find(tenant);
  return found != census.books.end() ? found->second.label : Ledger::kOverflowLabel;
}

void AddRequests(const Census& census, const Peer& viewer, Families& all) {
  Family& requests = all.Counter("requests_total", "Requests that have ended.");
  Family& misses = all.Counter("deadline_misses_total", "Requests that ended late.");
  Family& drops = all.Counter("dropped_frames_total", "Requests that a newer frame replaced.");
  Family& device = all.Counter("device_seconds_total", "Device time, summed over cores.");
  Family& queued = all.Gauge("requests_queued", "Requests that have not started.");
  Family& running = all.Gauge("requests_running", "Requests that have started and not ended.");
  Family& wait = all.Times("request_queue_seconds", "For how long no core worked on a request.");
  Family& compute = all.Times("request_compute_seconds", "For how long some core worked on it.");
  Family& total = all.Times("request_duration_seconds", "From a request's arrival to its end.");
  for (const auto& [tenant, book] : census.books) {
    for (const auto& [series, usage] : book.series) {
      const Counts& counts = usage.counts;
      const Labels of_any_tenant = {{"device", series.device},
                                    {"class", std::string(Name(series.priority))},
                                    {"model", series.model}};
      wait.Add(of_any_tenant, counts.wait);
      compute.Add(of_any_tenant, counts.compute);
      total.Add(of_any_tenant, counts.total);

      const Labels labels = With(of_any_tenant, "tenant", TenantLabel(census, viewer, tenant));
      for (const Outcome outcome : kOutcomes) {
        requests.Add(With(labels, "outcome", Name(outcome)), counts.ended(outcome));
      }
      misses.Add(labels, counts.misses.get());
      drops.Add(labels, counts.ended(Outcome::kDropped));
      device.Add(labels, Seconds(counts.device_ns.get()));
      queued.Add(labels, usage.queued);
      running.Add(labels, usage.running);
    }
  }
}

void AddTenants(const Census& census, const Peer& viewer, Families& all) {
  Family& clients = all.Gauge("clients", "Open sessions.");
  Family& memory = all.Gauge("memory_bytes", "Memory that counts against a tenant's limits.");
  for (const auto& [name, tenant] : census.tenants) {
    const Labels labels = {{"tenant", TenantLabel(census, viewer, name)}};
    clients.Add(labels, tenant.clients);
    memory.Add(With(labels, "kind", "buffers"), tenant.memory.buffers);
    memory.Add(With(labels, "kind", "models"), tenant.memory.models);
    memory.Add(With(labels, "kind", "working"), tenant.memory.working);
  }
}

void AddModels(const Core& core, const Census& census, Families& all) {
  Family& models = all.Gauge("models", "Models that are named and loaded, or that a client holds.");
  const auto state = [](bool suspended) {
    return Labels{{"state", suspended ? "suspended" : "resident"}};
  };
  for (const bool suspended : {false, true}) models.Add(state(suspended), 0);
  for (const Census::Model& model : census.models) models.Add(state(model.condition.suspended), 1);
  all.Gauge("model_resident_bytes", "The compiled weights of all models.")
      .Add({}, core.models.resident_bytes());

  const ModelCounts& counts = core.models.counts();
  const Labels ok = {{"outcome", "ok"}};
  const Labels error = {{"outcome", "error"}};
  Family& loads = all.Counter("model_loads_total", "Uploads, and first loads of named models.");
  loads.Add(ok, counts.loads.load());
  loads.Add(error, counts.failed_loads.load());
  Family& reloads = all.Counter("model_reloads_total", "New versions of named models.");
  reloads.Add(ok, counts.reloads.load());
  reloads.Add(error, counts.failed_reloads.load());
  all.Counter("model_suspensions_total", "Suspensions of models.")
      .Add({}, counts.suspensions.load());
  all.Counter("model_wakes_total", "Wakings of suspended models.").Add({}, counts.wakes.load());
}

void AddMachine(const Core& core, Families& all) {
  const Labels cpu = {{"device", std::string(core.cpu->name())}};
  all.Gauge("device_cores", "How many cores a device has.").Add(cpu, core.pool->threads());
  all.Gauge("device_reserved_ratio", "The share that is promised to realtime streams.")
      .Add(cpu, core.cpu_admission.Reserved());
  all.Gauge("device_fifo", "1 if realtime work runs under SCHED_FIFO.")
      .Add(cpu, core.pool->has_fifo());
  Family& workers = all.Gauge("workers", "How many workers a backend has running.");
  Family& faults =
      all.Counter("worker_faults_total", "Workers lost to a crash, hang or bad reply.");
  for (const BackendReport& report : core.workers.Survey(/*probe=*/false)) {
    workers.Add({{"backend", report.name}}, report.workers);
    faults.Add({{"backend", report.name}}, report.restarts);
  }
  all.Gauge("uptime_seconds", "Time since the daemon started.")
      .Add({}, Seconds(SteadyNanoseconds() - core.started_ns));
  all.Gauge("build_info", "Always 1.").Add({{"version", NNMUX_VERSION}}, 1);
}

}  // namespace

std::string MetricsReport(const Core& core, const Peer& viewer) {
  const Census census(core, viewer);
  Families all;
  AddRequests(census, viewer, all);
  AddTenants(census, viewer, all);
  if (viewer.is_admin) {
    AddModels(core, census, all);
    AddMachine(core, all);
  }
  return all.Text();
}

}  // namespace nnmux
