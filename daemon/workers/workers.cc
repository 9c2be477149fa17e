#include "daemon/workers/workers.h"

#include <mutex>

#include "daemon/workers/host.h"
#include "daemon/workers/remote_backend.h"
#include "daemon/workers/shares.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// A probe that crashed or hung is tried again after this long, doubled for each time in a row, so
// that a broken driver does not stall one load after another. Ten doublings make four minutes.
constexpr int64_t kFirstProbeBackOff = 250'000'000;
constexpr int kMostProbeDoublings = 10;
// Short enough that whoever installs a driver sees it found at their next try.
constexpr int64_t kAbsenceLasts = 5'000'000'000;

using PlaceKey = std::tuple<std::string, std::string, bool, std::string, bool>;

PlaceKey KeyOfPlace(const std::string& name, const Workers::Options& options, bool runs_models) {
  return {name, options.owner, options.allow_fp16, KeyOf(options.packages), runs_models};
}

}  // namespace

class Workers::State final : public Host::Keeper {
 public:
  State(int threads, int fifo_priority)
      : cores_(threads), fifo_priority_(fifo_priority), sweeper_([this] { Sweep(); }) {}

  ~State() {
    stopping_ = true;
    vacancy_.Post();
    sweeper_.join();
    for (const std::shared_ptr<Host>& host : Hosts()) host->Shutdown();
  }

  void Configure(const WorkersConfig& config) {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, place] : places_) place.faults->quarantine.Forgive();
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
    std::shared_ptr<Host> host;  // Null while it is kept only for its faults.
    std::weak_ptr<const Backend> backend;
    std::shared_ptr<FaultHistory> faults = std::make_shared<FaultHistory>();
    // Against its tenant's share. That lasts through a fault, so that its models can come back.
    bool is_counted = false;
    std::shared_ptr<SharedUse> tenants_use;
  };

  // Every host that leaves this class goes through here, so that its return is noticed.
  std::shared_ptr<Host> Lend(std::shared_ptr<Host> host) {
    Host* const lent = host.get();
    return {lent, [this, held = std::move(host)](Host*) mutable {
              held.reset();
              vacancy_.Post();
            }};
  }

  std::vector<std::shared_ptr<Host>> Hosts() {
    const std::lock_guard lock(mutex_);
    std::vector<std::shared_ptr<Host>> hosts;
    for (const auto& [key, place] : places_) {
      if (place.host != nullptr) hosts.push_back(Lend(place.host));
    }
    return hosts;
  }

  // Ends the hosts that nobody needs, and so their threads.
  void Sweep() {
    pthread_setname_np(pthread_self(), "nnmux-sweeper");
    for (vacancy_.Wait(); !stopping_; vacancy_.Wait()) {
      std::unique_lock lock(mutex_);
      const auto unused = std::ranges::find_if(places_, [](const auto& entry) {
        return entry.second.host.use_count() == 1 && entry.second.host->IsVacant();
      });
      std::shared_ptr<Host> host;
      if (unused != places_.end()) {
        host = std::move(unused->second.host);
        unused->second = {.faults = unused->second.faults};
        vacancy_.Post();
      }
      std::erase_if(places_, [now = SteadyNanoseconds()](const auto& entry) {
        return entry.second.host == nullptr && !entry.second.faults->IsWorthKeeping(now);
      });
      lock.unlock();  // Before its threads are joined.
    }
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
    const std::lock_guard lock(mutex_);
    Place& place = places_[KeyOfPlace(name, options, info.has_value())];
    if (place.host != nullptr) return Lend(place.host);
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
    place.host =
        std::make_shared<Host>(name, worker, *this, threads_, std::move(arbiter), place.faults);
    return Lend(place.host);
  } catch (const std::system_error& error) {
    return OverLimit("backend ", Quoted(name), ": no thread: ", error.what());
  }

  absl::StatusOr<ModuleSpec> Admit(const Host& host) override {
    const WorkersConfig config = Config();
    NNMUX_ASSIGN_OR_RETURN(ModuleSpec spec, FindModule(config, host.name()));
    const std::string& owner = host.options().owner;
    Room room = Count(host, Room::kFree, spec);
    if (room == Room::kFree) return spec;
    for (const std::shared_ptr<Host>& other : Hosts()) {
      const std::string& others = other->options().owner;
      const bool helps = room == Room::kHasItsShare ? others == owner : !others.empty();
      if (!helps || !other->StopIfIdle()) continue;
      room = Count(host, Room::kFree, spec);
      if (room == Room::kFree) return spec;
    }
    room = Count(host, Room::kSpare, spec);
    if (room <= Room::kSpare) return spec;
    return host.Named(LackOfRoom(config, room));
  }

  // Counts the host's next worker, and completes `spec`, unless the room is less than `least`.
  Room Count(const Host& host, Room least, ModuleSpec& spec) {
    const std::string& owner = host.options().owner;
    const std::lock_guard lock(mutex_);
    Place* own = nullptr;
    WorkerCounts others;
    std::shared_ptr<SharedUse> use;
    for (auto& [key, place] : places_) {
      if (place.host.get() == &host) {
        own = &place;
      } else if (place.is_counted) {
        place.is_counted = !place.host->IsVacant();
        const bool is_same_tenant = place.host->options().owner == owner;
        others.of_all += place.is_counted;
        others.of_tenant += place.is_counted && is_same_tenant;
        if (is_same_tenant) use = place.tenants_use;
      }
    }
    // The administrator's are few, and tenants must not be able to shut them out.
    const Room room = owner.empty() || own->is_counted ? Room::kFree : RoomFor(config_, others);
    if (room > least) return room;
    own->is_counted = !owner.empty();
    spec.shared_use = own->tenants_use = use != nullptr ? use : std::make_shared<SharedUse>();
    ++devices_[host.name()].report.workers;
    return room;
  }

  void OnOpened(const Host& host, const WorkerProcess& process) override {
    const std::lock_guard lock(mutex_);
    devices_[host.name()].report.sandbox = process.sandbox();
  }

  void OnEnd(const Host& host, const absl::Status& fault) override {
    const std::lock_guard lock(mutex_);
    BackendReport& report = devices_[host.name()].report;
    --report.workers;
    if (fault.ok()) return;
    ++report.restarts;
    report.last_fault = std::string(fault.message());
  }

  void OnVacancy() override { vacancy_.Post(); }

  std::chrono::milliseconds IdleTimeout() override {
    const std::lock_guard lock(mutex_);
    return config_.idle_timeout;
  }

  const int cores_;
  const int fifo_priority_;
  ThreadStarter threads_;

  InheritingMutex reviewing_;
  std::vector<Arbiter*> arbiters_;

  Semaphore vacancy_;
  std::atomic<bool> stopping_ = false;

  mutable std::mutex mutex_;
  WorkersConfig config_;
  std::map<std::string, Device> devices_;
  std::map<PlaceKey, Place> places_;

  std::thread sweeper_;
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
