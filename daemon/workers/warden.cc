#include "daemon/workers/warden.h"

#include <algorithm>

#include "daemon/config/units.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// Counting files is to take a thousandth of the time, unless that would leave too long a gap.
constexpr int64_t kPausePerCounting = 1000;

}  // namespace

bool JointUse::IsToBlame(const void* worker, uint64_t bytes, uint64_t limit) {
  const std::lock_guard lock(mutex_);
  bytes_[worker] = bytes;
  uint64_t sum = 0;
  for (const auto& [other, held] : bytes_) {
    if (held > bytes) return false;
    sum += held;
  }
  return limit > 0 && sum > limit;
}

void JointUse::Forget(const void* worker) {
  const std::lock_guard lock(mutex_);
  bytes_.erase(worker);
}

Warden::Warden(const WorkerLimits& limits, std::shared_ptr<SharedUse> shared, pid_t worker,
               const ScratchFolder& scratch)
    : limits_(limits),
      shared_(shared != nullptr ? std::move(shared) : std::make_shared<SharedUse>()),
      worker_(worker),
      scratch_(scratch),
      group_(worker) {}

Warden::~Warden() {
  shared_->memory.Forget(this);
  shared_->scratch.Forget(this);
}

void Warden::Measure() {
  const int64_t cpu_time = CpuNanosecondsOf(worker_);
  const bool has_run =
      std::exchange(cpu_time_, cpu_time) != cpu_time || group_.members().size() > 1;
  is_scratch_stale_ |= has_run && limits_.scratch_size > 0;
  is_idle_ = !has_run && !is_scratch_stale_;
  if (has_run) use_ = group_.Measure();
  const int64_t began = SteadyNanoseconds();
  if (!is_scratch_stale_ || began < count_scratch_at_) return;
  scratch_bytes_ = scratch_.Bytes(group_.members());
  is_scratch_stale_ = false;
  const int64_t now = SteadyNanoseconds();
  count_scratch_at_ = now + std::min((now - began) * kPausePerCounting, kIdleInterval);
}

std::optional<std::string> Warden::Look() {
  Measure();
  if (limits_.threads > 0 && std::cmp_greater(use_.threads, limits_.threads)) {
    return Cat("had ", use_.threads, " threads, with those of its programs, over the limit of ",
               limits_.threads, " (workers.threads)");
  }
  const auto excess = [](uint64_t held, std::string_view what, uint64_t limit, const char* key) {
    return Cat("held ", FormatSize(held), " of ", what,
               held > limit ? ", over" : ", which took its tenant's workers over", " the limit of ",
               FormatSize(limit), " (workers.", key, ")");
  };
  if (shared_->memory.IsToBlame(this, use_.memory, limits_.memory))
    return excess(use_.memory, "memory", limits_.memory, "memory");
  if (!scratch_bytes_) {
    return Cat("had over ", ScratchFolder::kMostFiles, " scratch files, or had them over ",
               ScratchFolder::kMostDepth, " folders deep");
  }
  if (shared_->scratch.IsToBlame(this, *scratch_bytes_, limits_.scratch_size))
    return excess(*scratch_bytes_, "scratch files", limits_.scratch_size, "scratch_size");
  return std::nullopt;
}

}  // namespace nnmux
