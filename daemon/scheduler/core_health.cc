#include "daemon/scheduler/core_health.h"

#include <algorithm>

#include "exec/job.h"

namespace nnmux {
namespace {

// Trying a dead core costs a run and a restart of its worker, so the rest doubles with each hang in
// a row, from ten minutes to about ten hours.
constexpr int64_t kFirstRest = 600 * int64_t{1'000'000'000};
constexpr int kMostDoublings = 6;

}  // namespace

int64_t CoreHealth::OnHang(int core, HungModel model, int64_t now) {
  const int earlier = cores_[core].hangs_in_a_row++;
  const CoreSet shared = kAnyCore >> (kMostDeviceCores - shared_);
  const CoreSet left = shared & ~Resting(now) & ~OnlyCore(core);
  if (left == 0 || (earlier == 0 && !model.has_run)) return 0;
  if (model.is_a_tenants && Resting(now) != 0) return 0;
  const int64_t rest = kFirstRest << std::min(earlier, kMostDoublings);
  cores_[core].rests_until = now + rest;
  return rest;
}

CoreSet CoreHealth::Resting(int64_t now) const {
  CoreSet resting = 0;
  for (int core = 0; core < std::ssize(cores_); ++core) {
    if (cores_[core].rests_until > now) resting |= OnlyCore(core);
  }
  return resting;
}

int64_t CoreHealth::NextChange(int64_t now) const {
  int64_t next = kNever;
  for (const Core& core : cores_) {
    if (core.rests_until > now) next = std::min(next, core.rests_until);
  }
  return next;
}

}  // namespace nnmux
