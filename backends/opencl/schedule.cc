#include "backends/opencl/schedule.h"

#include <algorithm>

#include "base/checked.h"

namespace nnmux::opencl {
namespace {

// The slowest compute units that are worth using, so that a first run's slices err on the short
// side.
constexpr double kMultiplicationsPerNanosecond = 4;

}  // namespace

void Dispatch::Learn(int64_t nanoseconds, int64_t timed_groups) const {
  if (nanoseconds <= 0) return;
  std::atomic_ref(estimate).store(
      static_cast<float>(nanoseconds) / static_cast<float>(timed_groups),
      std::memory_order_relaxed);
}

absl::StatusOr<Operation> Operation::Of(const Method& method, Programs& programs,
                                        const Traits& traits) {
  Operation operation{.method = method.name, .scratch_bytes = method.scratch_bytes};
  for (const Launch& launch : method.launches) {
    NNMUX_ASSIGN_OR_RETURN(const Program* program, programs.Get(launch));
    const int group = std::min(launch.group, program->largest_group);
    if (group < launch.least_group) {
      return Unsupported("the kernel ", launch.kernel, " needs work-groups of ", launch.least_group,
                         ", but the device allows ", group);
    }
    const double estimate =
        launch.cost * group / (kMultiplicationsPerNanosecond * traits.compute_units);
    operation.dispatches.push_back(
        {program, launch.arguments, launch.places, static_cast<int>(launch.items), group,
         DivideRoundingUp(launch.items, group), static_cast<float>(estimate)});
  }
  return operation;
}

double Operation::nanoseconds() const {
  double total = 0;
  for (const Dispatch& dispatch : dispatches) {
    total +=
        kLaunchNanoseconds + dispatch.group_nanoseconds() * static_cast<double>(dispatch.groups);
  }
  return total;
}

}  // namespace nnmux::opencl
