#include "kernels/kernel.h"

#include <cmath>

#include "base/checked.h"
#include "kernels/sharing_tally.h"

namespace nnmux {
namespace {

// Sharing a step costs about 0.5 µs. One that is not shared costs more than that in moving its
// input to one core and its output away again. SharingTally looks after models with only short
// steps.
constexpr double kShortestSharedStep = 1'000;
// More than two threads must each get this much, as every one of them adds to the cost.
constexpr double kShortestShare = 2'000;
// Leaves a margin of two under the 100 µs that urgent work may have to wait.
constexpr double kLongestTask = 50'000;
// Keeps task numbers within the pool's 32-bit counters.
constexpr double kMostTasks = 1 << 30;

}  // namespace

int64_t Environment::TaskCount(double nanoseconds) const {
  if (nanoseconds < kShortestSharedStep) return 1;
  const double tasks = std::min(std::ceil(nanoseconds / kLongestTask), kMostTasks);
  const auto worth_sharing =
      static_cast<int64_t>(std::min<double>(std::max(nanoseconds / kShortestShare, 2.0), threads));
  SharingTally::Count(nanoseconds, worth_sharing);
  return RoundUp(static_cast<int64_t>(tasks), worth_sharing);
}

TaskSplit Environment::Split(int64_t units, double nanoseconds_per_unit) const {
  const int64_t tasks = TaskCount(static_cast<double>(units) * nanoseconds_per_unit);
  return {units, std::max<int64_t>(std::min(tasks, units), 1)};
}

}  // namespace nnmux
