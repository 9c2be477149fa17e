#include "daemon/workers/worker_process.h"

#include <fcntl.h>
#include <sched.h>

#include <csignal>

namespace nnmux {
namespace {

using worker::Kind;
using worker::Packet;

constexpr size_t kLongestName = 200;
constexpr size_t kLongestNote = 1000;
constexpr size_t kMostNotes = 32;

std::vector<std::string> NamesOf(SandboxKind kind) {
  if (kind == SandboxKind::kAuto) return {"landlock", "namespace"};
  return {kind == SandboxKind::kLandlock    ? "landlock"
          : kind == SandboxKind::kNamespace ? "namespace"
                                            : "none"};
}

worker::SandboxRules RulesOf(const ModuleSpec& spec, const std::string& scratch) {
  worker::SandboxRules rules{.kinds = NamesOf(spec.sandbox),
                             .readable = spec.config.paths,
                             .writable = spec.config.devices,
                             .scratch = scratch,
                             .memory = spec.config.memory};
  for (const std::string& folder : spec.config.library_path) rules.readable.push_back(folder);
  rules.readable.push_back(spec.library);
  return rules;
}

template <typename T>
absl::StatusOr<Packet> CallWith(Kind kind, const T& payload) {
  NNMUX_ASSIGN_OR_RETURN(UniqueFd fd, worker::MakePayload(worker::Encode(payload)));
  return Packet{{.kind = kind}, std::move(fd)};
}

// A dma-buf cannot be opened again, and goes as it is.
UniqueFd FdToLend(const Buffer& buffer, bool writable) {
  if (!writable && !buffer.is_dma_buf()) {
    UniqueFd fd(
        open(Cat("/proc/self/fd/", buffer.fd()).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (fd.valid()) return fd;
  }
  return UniqueFd(fcntl(buffer.fd(), F_DUPFD_CLOEXEC, 0));
}

}  // namespace

uint64_t NewObjectNumber() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

Lease::~Lease() {
  const std::shared_ptr<WorkerProcess> holder = process.lock();
  if (holder == nullptr) return;
  holder->channel().Tell({.kind = Kind::kUnmap, .object = number});
  const std::lock_guard lock(holder->mutex_);
  const auto entry = holder->leases_.find(key);
  if (entry != holder->leases_.end() && entry->second.expired()) holder->leases_.erase(entry);
}

WorkerProcess::WorkerProcess(ModuleSpec spec, std::shared_ptr<WorkerChannel> channel)
    : spec_(std::move(spec)), channel_(std::move(channel)), generation_(NewObjectNumber()) {}

absl::Status WorkerProcess::Open(const Options& options) {
  const absl::Status status = OpenInOrder(options);
  if (status.ok()) return status;
  if (channel_->is_ending()) return channel_->AwaitEnd();
  return absl::UnavailableError(Cat("backend ", Quoted(spec_.name), ": ", status.message()));
}

absl::Status WorkerProcess::OpenInOrder(const Options& options) {
  const WorkerChannel::Task task{"starting", spec_.config.init_timeout};
  NNMUX_ASSIGN_OR_RETURN(std::vector<PackageFolder> packages,
                         Unpack(options.packages, channel_->scratch()));
  NNMUX_ASSIGN_OR_RETURN(Packet enter,
                         CallWith(Kind::kEnterSandbox, RulesOf(spec_, channel_->scratch())));
  NNMUX_ASSIGN_OR_RETURN(const Packet entered, channel_->Call(std::move(enter), task));
  sandbox_ = entered.message.Text();
  while (lanes_.size() < worker::LaneSpec::Count(options.sharing, options.cores))
    NNMUX_RETURN_IF_ERROR(OpenLane(options.sharing, task));
  // Below the daemon's own, which watch over it.
  fifo_priority_ = std::max(options.fifo_priority - 1, 0);

  worker::ModuleSetup setup{spec_.library,
                            {spec_.config.settings.begin(), spec_.config.settings.end()},
                            options.allow_fp16,
                            options.threads};
  const std::string setup_key = Cat(worker::Encode(setup), KeyOf(options.packages));
  setup.packages = std::move(packages);
  NNMUX_ASSIGN_OR_RETURN(Packet open, CallWith(Kind::kOpenModule, setup));
  absl::StatusOr<worker::ModuleFacts> facts = Ask<worker::ModuleFacts>(std::move(open), task);
  lacks_device_ = absl::IsUnavailable(facts.status()) && !channel_->is_ending();
  NNMUX_RETURN_IF_ERROR(facts.status());
  device_ = std::move(facts->device);
  operators_ = std::move(facts->operators);
  NNMUX_RETURN_IF_ERROR(CheckDevice(options));
  std::error_code ignored;
  const int64_t built =
      std::filesystem::last_write_time(spec_.library, ignored).time_since_epoch().count();
  channel_->SetCache({spec_.cache_folder, spec_.cache_size,
                      Cat(worker::Encode(std::vector{spec_.name, options.owner}), built, setup_key,
                          worker::Encode(device_))});
  for (std::string* text : {&device_.name, &device_.runtime_version})
    *text = Printable(text->substr(0, kLongestName));
  device_.notes.resize(std::min(device_.notes.size(), kMostNotes));
  for (std::string& note : device_.notes) note = Printable(note.substr(0, kLongestNote));
  return absl::OkStatus();
}

absl::Status WorkerProcess::CheckDevice(const Options& options) {
  if (device_.kind < DeviceKind::kCpu || device_.kind > DeviceKind::kNpu ||
      device_.sharing < Sharing::kSlices || device_.sharing > Sharing::kByThreads ||
      device_.cores < 1 || device_.cores > worker::kMostCores) {
    return channel_->Reject(Invalid("the device is of no known kind"), {});
  }
  if (device_.cores >= options.cores) return absl::OkStatus();
  return Invalid("its device had ", options.cores, " cores and now has ", device_.cores,
                 "; restart the daemon");
}

// No module has been loaded yet, so the reply can be believed.
absl::Status WorkerProcess::OpenLane(Sharing sharing, const WorkerChannel::Task& task) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoStatus("creating a doorbell");
  Lane& lane = lanes_.emplace_back();
  lane.doorbell.Reset(ends[0]);
  UniqueFd doorbell(ends[1]);
  Packet call{{.kind = Kind::kOpenLane,
               .object = lanes_.size() - 1,
               .value = static_cast<uint64_t>(sharing)},
              UniqueFd(fcntl(ends[0], F_DUPFD_CLOEXEC, 0))};
  if (!call.fd.valid() || fcntl(ends[1], F_SETFL, O_NONBLOCK) != 0)
    return ErrnoStatus("creating a doorbell");
  NNMUX_ASSIGN_OR_RETURN(Packet reply, channel_->Call(std::move(call), task));
  lane.thread = static_cast<pid_t>(reply.message.value);
  NNMUX_ASSIGN_OR_RETURN(lane.ring,
                         ring::Producer::Attach(std::move(reply.fd), std::move(doorbell)));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Lease>> WorkerProcess::Lend(
    const std::shared_ptr<const Buffer>& buffer, bool writable) {
  const std::pair key(buffer.get(), writable);
  std::shared_ptr<const Lease> known;
  {
    const std::lock_guard lock(mutex_);
    if (const auto entry = leases_.find(key); entry != leases_.end()) known = entry->second.lock();
  }
  // If it has expired, it was of an earlier buffer at the same address.
  if (known != nullptr && !known->buffer.expired()) return known;

  const auto lease = std::make_shared<Lease>();
  lease->generation = generation_;
  lease->number = NewObjectNumber();
  lease->buffer = buffer;
  lease->key = key;
  Packet call{{.kind = Kind::kMap, .object = lease->number}, FdToLend(*buffer, writable)};
  if (!call.fd.valid()) return ErrnoStatus("lending a buffer to a worker");
  NNMUX_RETURN_IF_ERROR(
      channel_->Call(std::move(call), {"mapping a buffer", config().run_timeout}).status());
  lease->process = weak_from_this();
  const std::lock_guard lock(mutex_);
  leases_[key] = lease;
  return lease;
}

void WorkerProcess::SetRealtime(size_t lane, bool fifo) const {
  const pid_t thread = lanes_[lane].thread;
  // If the thread has ended, its number may be another's by now.
  if (fifo_priority_ == 0 || tgkill(channel_->pid(), thread, 0) != 0) return;
  const sched_param parameters{.sched_priority = fifo ? fifo_priority_ : 0};
  // Threads that a library starts from it are ordinary ones.
  sched_setscheduler(thread, (fifo ? SCHED_FIFO : SCHED_OTHER) | SCHED_RESET_ON_FORK, &parameters);
}

}  // namespace nnmux
