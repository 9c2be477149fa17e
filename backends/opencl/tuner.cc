#include "backends/opencl/tuner.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_split.h"
#include "backends/opencl/workspace.h"
#include "exec/spinner.h"
#include "kernels/opencl/sources.h"

namespace nnmux::opencl {
namespace {

// Three seconds time some fifty geometries. On the CPU's own cores tuning would only take them from
// other work.
constexpr int64_t kDefaultTuneMs = 3000;
// The cache entry holds a line for each geometry: its key, a tab and the method's name.
constexpr std::string_view kEntry = "fastest methods";
constexpr size_t kMostRemembered = 16384;
// The first also warms the caches and corrects the estimate.
constexpr int kTrials = 3;
// Less than this is noise.
constexpr double kLeastGain = 1.03;
// What a method may need beyond the one in the schedule.
constexpr size_t kMostExtraScratchBytes = size_t{32} << 20;

// Runs operations on zeros, on the least urgent queue and for no longer than a slice at a time.
class Stopwatch {
 public:
  Stopwatch(const Device& device, const Schedule& schedule, double slice_nanoseconds)
      : device_(device),
        schedule_(schedule),
        slice_nanoseconds_(slice_nanoseconds),
        queue_(device.queues[Priority::kBackground].get()),
        workspace_(device),
        ports_(PortsInArena(schedule)) {}

  // Sets the estimates of the operation's dispatches.
  absl::Status Time(const Operation& operation) {
    NNMUX_RETURN_IF_ERROR(Reserve(schedule_.tensor_bytes + operation.scratch_bytes));
    for (const Dispatch& dispatch : operation.dispatches) NNMUX_RETURN_IF_ERROR(Time(dispatch));
    return absl::OkStatus();
  }

 private:
  absl::Status Reserve(size_t bytes) {
    if (bytes <= workspace_.arena_bytes()) return absl::OkStatus();
    NNMUX_RETURN_IF_ERROR(workspace_.Reserve(bytes));
    const cl_uint zero = 0;
    return Checked(device_.cl.EnqueueFillBuffer(queue_, workspace_.arena(), &zero, sizeof(zero), 0,
                                                bytes, 0, nullptr, nullptr),
                   "clearing memory");
  }

  absl::Status Time(const Dispatch& dispatch) {
    // Fewer groups than this would leave compute units idle at the end.
    const double least = 8.0 * device_.traits.compute_units;
    double best = std::numeric_limits<double>::infinity();
    for (int trial = 0; trial < kTrials; ++trial) {
      const double fitting = std::max(slice_nanoseconds_ / dispatch.group_nanoseconds(), least);
      const auto groups =
          static_cast<int64_t>(std::min(fitting, static_cast<double>(dispatch.groups)));
      Event event;
      NNMUX_RETURN_IF_ERROR(
          workspace_.Enqueue(queue_, schedule_, ports_, dispatch, 0, groups, &event));
      cl_event handle = event.get();
      NNMUX_RETURN_IF_ERROR(Checked(device_.cl.WaitForEvents(1, &handle), "tuning a kernel"));
      const int64_t nanoseconds = device_.Nanoseconds(handle);
      if (nanoseconds == 0) return absl::UnavailableError("the driver gives no times");
      const double each = static_cast<double>(nanoseconds) / static_cast<double>(groups);
      if (each < best) dispatch.Learn(nanoseconds, groups);
      best = std::min(best, each);
    }
    return absl::OkStatus();
  }

  const Device& device_;
  const Schedule& schedule_;
  const double slice_nanoseconds_;
  cl_command_queue queue_;
  Workspace workspace_;
  std::vector<Location> ports_;
};

}  // namespace

Tuner::Tuner(const Device& device, Programs& programs, const Settings& settings,
             CompileCache* cache)
    : device_(device),
      programs_(programs),
      settings_(settings),
      cache_(cache),
      budget_nanoseconds_(1'000'000 * settings.tune_ms.value_or(device.info.kind == DeviceKind::kCpu
                                                                    ? 0
                                                                    : kDefaultTuneMs)) {
  const std::string entry = cache != nullptr ? cache->Get(kEntry).value_or("") : "";
  for (const absl::string_view line : absl::StrSplit(entry, '\n', absl::SkipEmpty())) {
    fastest_.insert(std::pair<std::string, std::string>(absl::StrSplit(line, '\t')));
  }
}

// Two geometries with one hash would cost some speed, and nothing else.
std::string Tuner::KeyOf(const Methods& methods) const {
  const std::hash<std::string_view> hash;
  std::string facts = Cat(device_.traits.element_bytes());
  for (const Launch& launch : methods[0].launches) {
    facts += Cat(hash(KernelSource(launch.kernel)), launch.options, launch.items, launch.arguments);
  }
  return Cat(hash(facts));
}

std::string Tuner::Recall(const Methods& methods) {
  const std::string key = KeyOf(methods);
  const std::lock_guard lock(mutex_);
  const auto known = fastest_.find(key);
  return known != fastest_.end() ? known->second : "";
}

void Tuner::Remember(const Methods& methods, const std::string& fastest) {
  const std::string key = KeyOf(methods);
  const std::lock_guard lock(mutex_);
  // Keys are hashes, so the next one is as good as a random one.
  if (const auto next = fastest_.upper_bound(key); fastest_.size() >= kMostRemembered) {
    fastest_.erase(next != fastest_.end() ? next : fastest_.begin());
  }
  fastest_[key] = fastest;
}

void Tuner::Save() {
  if (cache_ == nullptr) return;
  std::string entry;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, name] : fastest_) entry += Cat(key, "\t", name, "\n");
  }
  cache_->Put(kEntry, entry);
}

absl::StatusOr<Operation> Tuner::Choose(const Methods& methods) {
  const bool is_forced = !settings_.method.empty();
  const std::string fastest = is_forced ? "" : Recall(methods);
  std::vector<const Method*> order;
  order.reserve(methods.size());
  for (const Method& method : methods) order.push_back(&method);
  std::stable_partition(order.begin(), order.end(), [&](const Method* method) {
    return is_forced ? method->name.find(settings_.method) != std::string::npos
                     : method->name == fastest;
  });
  absl::StatusOr<Operation> operation;
  for (const Method* method : order) {
    operation = Operation::Of(*method, programs_, device_.traits);
    if (!absl::IsUnimplemented(operation.status())) break;
  }
  return operation;
}

bool Tuner::IsOpen(const Methods& methods) {
  return methods.size() > 1 && settings_.method.empty() && Recall(methods).empty();
}

void Tuner::Tune(std::vector<Question> questions, Schedule& schedule,
                 std::atomic<int64_t>& nanoseconds_left) {
  if (questions.empty()) return;
  std::stable_sort(questions.begin(), questions.end(), [&](const Question& a, const Question& b) {
    return schedule.operations[a.operation].nanoseconds() >
           schedule.operations[b.operation].nanoseconds();
  });
  const std::lock_guard lock(timing_mutex_);
  const int64_t deadline = SteadyNanoseconds() + nanoseconds_left;
  Stopwatch stopwatch(device_, schedule, 1000.0 * static_cast<double>(settings_.slice_us));
  for (const Question& question : questions) {
    Operation& best = schedule.operations[question.operation];
    // An earlier question may have had the same geometry.
    if (!IsOpen(question.methods)) {
      if (absl::StatusOr<Operation> known = Choose(question.methods); known.ok()) {
        best = *std::move(known);
      }
      continue;
    }
    const size_t most_scratch = best.scratch_bytes + kMostExtraScratchBytes;
    bool complete = SteadyNanoseconds() < deadline && stopwatch.Time(best).ok();
    for (const Method& method : question.methods) {
      complete = complete && SteadyNanoseconds() < deadline;
      if (!complete) break;
      if (method.name == best.method || method.scratch_bytes > most_scratch) continue;
      absl::StatusOr<Operation> rival = Operation::Of(method, programs_, device_.traits);
      if (rival.ok() && stopwatch.Time(*rival).ok() &&
          rival->nanoseconds() * kLeastGain < best.nanoseconds()) {
        best = *std::move(rival);
      }
    }
    if (complete) Remember(question.methods, best.method);
  }
  nanoseconds_left = deadline - SteadyNanoseconds();
  Save();
}

}  // namespace nnmux::opencl
