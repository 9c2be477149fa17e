#include "daemon/workers/workers.h"

#include <mutex>
#include <set>

#include "daemon/workers/host.h"
#include "daemon/workers/remote_backend.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// A probe that crashed or hung is tried again after this long, doubled for each time in a row, so
// that a broken driver does not stall one load after another. Ten doublings make four minutes.
constexpr int64_t kFirstProbeBackOff = 250'000'000;
constexpr int kMostProbeDoublings = 10;
// Short enough that whoever installs a driver sees it found at their next try.
constexpr int64_t kAbsenceLasts = 5'000'000'000;
// A GPU and an NPU, each with and without fp16.
constexpr int kLeastWorkersOfATenant = 4;

using PlaceKey = std::tuple<std::string, std::string, bool, std::string, bool>;

PlaceKey KeyOfPlace(const std::string& name, const Workers::Options& options, bool runs_models) {
  return {name, options.owner, options.allow_fp16, KeyOf(options.packages), runs_models};
}

}  // namespace

class Workers::State final : public Host::Keeper {
 public:
  State(int threads, int fifo_priority) : cores_(threads), fifo_priority_(fifo_priority) {}

  ~State() {
    for (const std::shared_ptr<Host>& host : Hosts()) host->Shutdown();
  }

  void Configure(const WorkersConfig& config) {
    for (const std::shared_ptr<Host>& host : Hosts()) host->quarantine().Forgive();
    const std::lock_guard lock(mutex_);
    if (std::exchange(config_, config) == config) return;
    for (auto& [name, device] : devices_) {
      device.probe_again_at = 0;
      device.faulty_probes = 0;
    }
  }

  WorkersConfig Config() const {
    const std::lock_guard lock(mutex_);
    return config_;
  }

  absl::StatusOr<DeviceInfo> Probe(const std::string& name, bool retry_failure) {
    // Only installed modules get an entry, whatever names clients try.
    const absl::Status found = FindModule(Config(), name).status();
    if (!found.ok()) return found;
    std::unique_lock lock(mutex_);
    Device& device = devices_[name];
    lock.unlock();
    const std::lock_guard probing(device.probing);
    lock.lock();
    if (SteadyNanoseconds() < device.probe_again_at &&
        (device.report.device.ok() || !retry_failure))
      return device.report.device;
    lock.unlock();

    NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<Host> host, HostOf(name, {}, std::nullopt));
    const absl::StatusOr<std::shared_ptr<WorkerProcess>> process = host->StartBriefly();

    lock.lock();
    if (process.ok()) {
      device.report.state = "ready";
      device.report.device = (*process)->device();
      device.probe_again_at = kNever;
      device.faulty_probes = 0;
    } else {
      device.report.state = host->lacks_device() ? "absent" : "failed";
      device.report.device = process.status();
      const int64_t wait = host->lacks_device() ? kAbsenceLasts
                                                : kFirstProbeBackOff << std::min(
                                                      device.faulty_probes++, kMostProbeDoublings);
      device.probe_again_at = SteadyNanoseconds() + wait;
    }
    return device.report.device;
  }

  absl::StatusOr<std::shared_ptr<const Backend>> Open(const std::string& name,
                                                      const Options& options) {
    NNMUX_ASSIGN_OR_RETURN(const DeviceInfo device, Probe(name, /*retry_failure=*/false));
    NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<Host> host, HostOf(name, options, device));
    const std::lock_guard lock(mutex_);
    std::weak_ptr<const Backend>& known =
        places_.at(KeyOfPlace(name, options, /*runs_models=*/true)).backend;
    std::shared_ptr<const Backend> backend = known.lock();
    if (backend == nullptr) known = backend = MakeRemoteBackend(host);
    return backend;
  }

  absl::StatusOr<std::vector<PluginOperator>> Inspect(const std::string& name,
                                                      const Options& options) {
    NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<Host> host, HostOf(name, options, std::nullopt));
    NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<WorkerProcess> process, host->StartBriefly());
    return process->operators();
  }

  BackendReport Report(const std::string& name) const {
    const absl::Status found = FindModule(Config(), name).status();
    const std::lock_guard lock(mutex_);
    const auto device = devices_.find(name);
    BackendReport report = (device != devices_.end() ? device->second.report : Device().report);
    report.name = name;
    if (found.ok()) return report;
    report.state = "absent";
    report.device = found;
    return report;
  }

  void Review() {
    const std::lock_guard lock(reviewing_);
    for (Arbiter* arbiter : arbiters_) arbiter->Review();
  }

 private:
  struct Device {
    BackendReport report = {.state = "untried",
                            .device = absl::UnknownError("it has not been tried yet")};
    std::mutex probing;
    int64_t probe_again_at = 0;
    int faulty_probes = 0;
    // Set for the first model, unless each worker has an arbiter of its own.
    std::shared_ptr<Arbiter> arbiter;
    Sharing sharing = Sharing::kByThreads;
    int cores = 1;
  };
  struct Place {
    std::shared_ptr<Host> host;
    std::weak_ptr<const Backend> backend;
  };

  std::vector<std::shared_ptr<Host>> Hosts() const {
    const std::lock_guard lock(mutex_);
    std::vector<std::shared_ptr<Host>> hosts;
    hosts.reserve(places_.size());
    for (const auto& [key, place] : places_) hosts.push_back(place.host);
    return hosts;
  }

  std::shared_ptr<Arbiter> Reviewed(std::unique_ptr<Arbiter> arbiter) {
    std::shared_ptr<Arbiter> shared(arbiter.release(), [this](Arbiter* ended) {
      const std::unique_ptr<Arbiter> owned(ended);
      const std::lock_guard reviewing(reviewing_);
      std::erase(arbiters_, ended);
    });
    const std::lock_guard reviewing(reviewing_);
    arbiters_.push_back(shared.get());
    return shared;
  }

  // Needs `mutex_`.
  absl::Status ShareOut(const std::string& name, const DeviceInfo& info) {
    Device& device = devices_[name];
    if (device.arbiter != nullptr || info.sharing == Sharing::kByThreads) return absl::OkStatus();
    if (info.sharing == Sharing::kSlices) {
      device.arbiter = Reviewed(MakeSliceArbiter(threads_, fifo_priority_));
    } else {
      const auto own = config_.backends.find(name);
      const BackendConfig config = own != config_.backends.end() ? own->second : BackendConfig();
      const DeviceLimits limits{info.cores,
                                config.most_in_flight > 0 ? config.most_in_flight : info.cores,
                                config.reserved_cores};
      NNMUX_RETURN_IF_ERROR(WithContext(limits.Check(), Cat("[backends.", name, "]")));
      device.arbiter = Reviewed(MakeCoreArbiter(name, limits, threads_, fifo_priority_));
      device.cores = info.cores;
    }
    device.sharing = info.sharing;
    return absl::OkStatus();
  }

  // With no `info`, its worker is only to be asked what it has.
  absl::StatusOr<std::shared_ptr<Host>> HostOf(const std::string& name, const Options& options,
                                               const std::optional<DeviceInfo>& info) try {
    std::vector<std::shared_ptr<Host>> unused;  // Their threads are joined without the lock.
    const std::lock_guard lock(mutex_);
    const PlaceKey key = KeyOfPlace(name, options, info.has_value());
    if (const auto known = places_.find(key); known != places_.end()) return known->second.host;
    std::erase_if(places_, [&](const auto& entry) {
      const std::shared_ptr<Host>& host = entry.second.host;
      if (host.use_count() > 1 || !host->IsDisposable()) return false;
      unused.push_back(host);
      return true;
    });
    WorkerProcess::Options worker{options.owner, options.allow_fp16, cores_, fifo_priority_,
                                  options.packages};
    std::shared_ptr<Arbiter> arbiter;
    if (info) {
      NNMUX_RETURN_IF_ERROR(ShareOut(name, *info));
      const Device& device = devices_[name];
      arbiter = device.arbiter;
      worker.sharing = device.sharing;
      worker.cores = device.cores;
    }
    if (arbiter == nullptr) arbiter = Reviewed(MakeSliceArbiter(threads_, fifo_priority_));
    const auto host = std::make_shared<Host>(name, worker, *this, threads_, std::move(arbiter));
    return places_[key].host = host;
  } catch (const std::system_error& error) {
    return OverLimit("backend ", Quoted(name), ": no thread: ", error.what());
  }

  absl::StatusOr<ModuleSpec> Admit(const Host& host) override {
    const WorkersConfig config = Config();
    NNMUX_ASSIGN_OR_RETURN(ModuleSpec spec, FindModule(config, host.name()));
    const std::string& owner = host.options().owner;
    // Each set of plugins has a worker, so one tenant could otherwise have them all.
    const int most_of_one = std::max(config.most / 2, kLeastWorkersOfATenant);
    bool has_its_share = false;
    const auto take_place = [&] {
      const std::lock_guard lock(mutex_);
      // The administrator's are few, and tenants must not be able to shut them out.
      if (!owner.empty()) {
        has_its_share = std::cmp_greater_equal(tenants_workers_.count(owner), most_of_one);
        if (has_its_share || std::ssize(tenants_workers_) >= config.most) return false;
        tenants_workers_.insert(owner);
      }
      ++devices_[host.name()].report.workers;
      return true;
    };
    if (take_place()) return spec;
    for (const std::shared_ptr<Host>& other : Hosts()) {
      const std::string& others = other->options().owner;
      const bool helps = has_its_share ? others == owner : !others.empty();
      if (helps && other->StopIfIdle() && take_place()) return spec;
    }
    if (has_its_share) {
      return host.Named(OverLimit("this tenant's models are in ", most_of_one,
                                  " workers already, which is its share of workers.most"));
    }
    return host.Named(OverLimit("tenants' models are in ", config.most,
                                " workers already, which is the limit (workers.most)"));
  }

  void OnOpened(const Host& host, const WorkerProcess& process) override {
    const std::lock_guard lock(mutex_);
    devices_[host.name()].report.sandbox = process.sandbox();
  }

  void OnEnd(const Host& host, const absl::Status& fault) override {
    const std::lock_guard lock(mutex_);
    if (const std::string& owner = host.options().owner; !owner.empty())
      tenants_workers_.erase(tenants_workers_.find(owner));
    BackendReport& report = devices_[host.name()].report;
    --report.workers;
    if (fault.ok()) return;
    ++report.restarts;
    report.last_fault = std::string(fault.message());
  }

  std::chrono::milliseconds IdleTimeout() override {
    const std::lock_guard lock(mutex_);
    return config_.idle_timeout;
  }

  const int cores_;
  const int fifo_priority_;
  ThreadStarter threads_;

  InheritingMutex reviewing_;
  std::vector<Arbiter*> arbiters_;

  mutable std::mutex mutex_;
  WorkersConfig config_;
  std::multiset<std::string> tenants_workers_;  // The owner of each.
  std::map<std::string, Device> devices_;
  std::map<PlaceKey, Place> places_;
};

Workers::Workers(int threads, int fifo_priority)
    : state_(std::make_unique<State>(threads, fifo_priority)) {}

Workers::~Workers() = default;

void Workers::Configure(const WorkersConfig& config) { state_->Configure(config); }

std::vector<std::string> Workers::Names() const { return ListModules(state_->Config()); }

bool Workers::MayHaveAccelerator(const std::string& name) const {
  const absl::StatusOr<ModuleSpec> spec = FindModule(state_->Config(), name);
  return spec.ok() && AnyExists(spec->config.devices);
}

absl::StatusOr<DeviceInfo> Workers::Probe(const std::string& name) {
  return state_->Probe(name, /*retry_failure=*/false);
}

absl::StatusOr<std::shared_ptr<const Backend>> Workers::Open(const std::string& name,
                                                             const Options& options) {
  return state_->Open(name, options);
}

absl::StatusOr<std::vector<PluginOperator>> Workers::Inspect(
    const std::string& name, std::shared_ptr<const Package> package) {
  NNMUX_RETURN_IF_ERROR(Probe(name).status());
  return state_->Inspect(name, {.packages = {std::move(package)}});
}

std::vector<BackendReport> Workers::Survey(bool probe) const {
  std::vector<BackendReport> reports;
  for (const std::string& name : Names()) {
    if (probe) state_->Probe(name, /*retry_failure=*/true).IgnoreError();
    reports.push_back(state_->Report(name));
  }
  return reports;
}

void Workers::Review() { state_->Review(); }

}  // namespace nnmux
