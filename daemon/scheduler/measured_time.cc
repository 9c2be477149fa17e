#include "daemon/scheduler/measured_time.h"

#include <algorithm>
#include <functional>

namespace nnmux {
namespace {

// From this many runs on, the slowest is left out: it is often a cold start or a stall.
constexpr size_t kRunsToSpotAnOutlier = 3;
// One part in this many is added, as the next run may well be slower than all that were kept.
constexpr int64_t kHeadroom = 16;

}  // namespace

void MeasuredTime::Record(int64_t nanoseconds) {
  latest_[count_++ % latest_.size()] = nanoseconds;
  std::array slowest_first = latest_;
  std::sort(slowest_first.begin(), slowest_first.end(), std::greater<>());
  const int64_t high = slowest_first[count_ >= kRunsToSpotAnOutlier ? 1 : 0];
  estimate_ = high + high / kHeadroom;
}

}  // namespace nnmux
