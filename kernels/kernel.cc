#include "kernels/kernel.h"

#include <cmath>

#include "base/checked.h"

namespace nnmux {
namespace {

// Sharing a step costs about 1 µs in cache-line transfers, and more to move its data between cores.
constexpr double kShortestSharedStep = 4'000;
// Leaves a margin of two under the 100 µs that urgent work may have to wait.
constexpr double kLongestTask = 50'000;
// Keeps task numbers within the pool's 32-bit counters.
constexpr double kMostTasks = 1 << 30;

}  // namespace

int64_t Environment::TaskCount(double nanoseconds) const {
  if (nanoseconds < kShortestSharedStep) return 1;
  const double tasks = std::min(std::ceil(nanoseconds / kLongestTask), kMostTasks);
  const auto worth_sharing =
      static_cast<int64_t>(std::min<double>(2 * nanoseconds / kShortestSharedStep, threads));
  return RoundUp(static_cast<int64_t>(tasks), worth_sharing);
}

TaskSplit Environment::Split(int64_t units, double nanoseconds_per_unit) const {
  const int64_t tasks = TaskCount(static_cast<double>(units) * nanoseconds_per_unit);
  return {units, std::max<int64_t>(std::min(tasks, units), 1)};
}

}  // namespace nnmux
