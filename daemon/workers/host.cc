#include "daemon/workers/host.h"

#include "absl/strings/match.h"
#include "daemon/log.h"
#include "daemon/monitor/meter.h"
#include "daemon/workers/remote_model.h"
#include "daemon/workers/run_lane.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// The wait before a restart doubles with each fault in a row. The longest leaves a second for the
// worker to start and compile, if it is to serve again within two.
constexpr int64_t kFirstBackOff = 15'625'000;
constexpr int kMostDoublings = 6;
// The fault of a worker that has lived this long is the first of a new row.
constexpr int64_t kHealthyLife = 10'000'000'000;

std::string LabelOf(const std::string& name, const Packages& packages) {
  std::string label = Cat("backend ", Quoted(name));
  for (const auto& package : packages) {
    const char* const plugins = packages.size() > 1 ? " with the plugins " : " with the plugin ";
    label += Cat(package == packages.front() ? plugins : ", ", Quoted(package->name));
  }
  return label;
}

}  // namespace

bool FaultHistory::IsWorthKeeping(int64_t now) {
  return quarantine.HasRecords(now) || (in_a_row > 0 && now - last_at < kHealthyLife);
}

Host::Host(std::string name, WorkerProcess::Options options, Keeper& keeper, ThreadStarter& threads,
           std::shared_ptr<Arbiter> arbiter, std::shared_ptr<FaultHistory> faults)
    : name_(std::move(name)),
      options_(std::move(options)),
      label_(LabelOf(name_, options_.packages)),
      keeper_(keeper),
      threads_(threads),
      arbiter_(std::move(arbiter)),
      faults_(std::move(faults)) {
  while (lanes_.size() < worker::LaneSpec::Count(options_.sharing, options_.cores))
    lanes_.push_back(std::make_unique<RunLane>(*this, lanes_.size(), threads));
  thread_ = threads.Start("nnmux-host", [this] { Serve(); });
}

Host::~Host() { Shutdown(); }

void Host::Shutdown() {
  std::unique_lock lock(mutex_);
  if (stopping_.exchange(true)) return;
  const std::shared_ptr<WorkerChannel> channel = channel_;
  lock.unlock();
  if (channel != nullptr) {
    channel->Stop();
    channel->AwaitEnd().IgnoreError();
  }
  wake_.Post();
  thread_.join();
  lanes_.clear();
}

std::string_view Host::TenantOf(const Request& request) const {
  const auto* const ticket = static_cast<const Ticket*>(request.owner);
  if (!options_.owner.empty() || ticket == nullptr || ticket->meter == nullptr) return "";
  return ticket->meter->source().tenant;
}

absl::Status Host::Named(const absl::Status& status) const {
  return absl::StartsWith(status.message(), label_) ? status : WithContext(status, label_);
}

void Host::AddUse() {
  const std::lock_guard lock(mutex_);
  ++uses_;
}

void Host::RemoveUse() {
  const std::lock_guard lock(mutex_);
  if (--uses_ > 0) return;
  idle_since_ = SteadyNanoseconds();
  wake_.Post();
}

std::shared_ptr<WorkerProcess> Host::Find(uint64_t generation) const {
  const std::lock_guard lock(mutex_);
  const bool serves = process_ != nullptr && process_->generation() == generation &&
                      !process_->channel().is_ending();
  return serves ? process_ : nullptr;
}

absl::StatusOr<std::shared_ptr<WorkerProcess>> Host::Acquire() {
  const int64_t failed_before = failed_starts_;
  const std::lock_guard starting(starting_);
  std::unique_lock lock(mutex_);
  if (process_ != nullptr && !process_->channel().is_ending()) return process_;
  // Those who have waited for a start share its failure, and do not each try in turn.
  if (failed_starts_ != failed_before) return start_failure_;
  const std::shared_ptr<WorkerChannel> last = channel_;
  lock.unlock();
  if (last != nullptr) last->AwaitEnd().IgnoreError();
  if (const int faults = faults_->in_a_row; faults > 1) {
    const int64_t back_off = kFirstBackOff << std::min(faults - 1, kMostDoublings);
    std::this_thread::sleep_for(
        std::chrono::nanoseconds(faults_->last_at + back_off - SteadyNanoseconds()));
  }
  absl::StatusOr<std::shared_ptr<WorkerProcess>> process = StartWorker();
  if (!process.ok()) {
    start_failure_ = process.status();
    ++failed_starts_;
  }
  return process;
}

absl::StatusOr<std::shared_ptr<WorkerProcess>> Host::StartBriefly() {
  AddUse();
  absl::StatusOr<std::shared_ptr<WorkerProcess>> process = Acquire();
  RemoveUse();
  StopIfIdle();
  return process;
}

absl::StatusOr<std::shared_ptr<WorkerProcess>> Host::StartWorker() {
  NNMUX_ASSIGN_OR_RETURN(const ModuleSpec spec, keeper_.Admit(*this));
  const absl::StatusOr<std::shared_ptr<WorkerChannel>> started = WorkerChannel::Start(
      spec, label_, threads_, [this](const WorkerChannel::Ending& ending) { OnEnd(ending); });
  if (!started.ok()) {
    keeper_.OnEnd(*this, absl::OkStatus());
    return Named(absl::UnavailableError(Cat("starting a worker: ", started.status().message())));
  }
  WorkerChannel& channel = **started;
  std::unique_lock lock(mutex_);
  channel_ = *started;
  if (stopping_) channel.Stop();
  lock.unlock();
  const auto process = std::make_shared<WorkerProcess>(spec, *started);
  const absl::Status status = process->Open(options_);
  lacks_device_ = process->lacks_device();
  if (!status.ok()) {
    channel.Stop();
    channel.AwaitEnd().IgnoreError();
    return status;
  }
  keeper_.OnOpened(*this, *process);
  lock.lock();
  if (!channel.is_ending()) process_ = process;
  opened_at_ = SteadyNanoseconds();
  return process;
}

void Host::OnEnd(const WorkerChannel::Ending& ending) {
  const int64_t now = SteadyNanoseconds();
  if (!ending.fault.ok()) {
    Log(Severity::kWarning, Cat(ending.fault.message()));
    quarantine().Blame(ending.suspects, now);
  }
  keeper_.OnEnd(*this, ending.fault);
  std::shared_ptr<WorkerProcess> lost;  // Unmapped after the lock is released.
  const std::lock_guard lock(mutex_);
  lost = std::move(process_);
  keeper_.OnVacancy();
  if (ending.fault.ok() || (lost != nullptr && now - opened_at_ > kHealthyLife))
    faults_->in_a_row = 0;
  if (ending.fault.ok()) return;
  ++faults_->in_a_row;
  faults_->last_at = now;
  // A worker that cannot even start, or keeps ending with no model to blame, is tried again only
  // for a request.
  if (lost != nullptr && faults_->in_a_row <= kMostDoublings) lost_plans_ = true;
  wake_.Post();
}

bool Host::StopIfIdle() {
  std::unique_lock lock(mutex_);
  if (uses_ > 0 || process_ == nullptr) return false;
  const std::shared_ptr<WorkerChannel> channel = channel_;
  channel->Stop();
  lock.unlock();
  channel->AwaitEnd().IgnoreError();
  return true;
}

bool Host::IsVacant() const {
  const std::lock_guard lock(mutex_);
  return uses_ == 0 && process_ == nullptr;
}

void Host::Remember(const std::shared_ptr<const RemotePlan>& plan) {
  const std::lock_guard lock(mutex_);
  std::erase_if(plans_, [](const auto& each) { return each.expired(); });
  plans_.push_back(plan);
}

std::vector<std::shared_ptr<const RemotePlan>> Host::Plans() {
  std::vector<std::shared_ptr<const RemotePlan>> plans;
  const std::lock_guard lock(mutex_);
  for (const auto& each : plans_) {
    if (auto plan = each.lock()) plans.push_back(std::move(plan));
  }
  if (std::exchange(lost_plans_, false)) {
    for (const auto& plan : plans) plan->Want(RemotePlan::Need::kSometime);
  }
  return plans;
}

bool Host::RestoreOne() {
  std::shared_ptr<const RemotePlan> plan;
  for (const std::shared_ptr<const RemotePlan>& each : Plans()) {
    if (each->need() > (plan != nullptr ? plan->need() : RemotePlan::Need::kNone)) plan = each;
  }
  if (plan == nullptr) return false;
  // A run that comes during the attempt gets one of its own: this worker may have died before it.
  const bool is_awaited = plan->need() > RemotePlan::Need::kSometime;
  if (const absl::Status status = plan->Restore(); !status.ok() && is_awaited) {
    arbiter_->DropWaiting(
        [&](const DeviceRun& run) {
          return &static_cast<const RemoteExecution&>(run).plan() == plan.get();
        },
        status);
  }
  plan->ClearNeed();
  arbiter_->Review();
  return true;
}

void Host::Serve() {
  while (!stopping_) {
    if (RestoreOne()) continue;
    const int64_t timeout = std::chrono::nanoseconds(keeper_.IdleTimeout()).count();
    std::unique_lock lock(mutex_);
    const int64_t stop_at = uses_ == 0 && process_ != nullptr ? idle_since_ + timeout : kNever;
    lock.unlock();
    if (!wake_.Wait(stop_at)) StopIfIdle();
  }
}

}  // namespace nnmux
