#include "kernels/sharing_tally.h"

#include <utility>

namespace nnmux {
namespace {

// Between cores with no cache in common, handing a step over takes 0.5 µs, and exchanging the edges
// of its tensors about 1.5 µs on average.
constexpr double kCostOfSharing = 2'000;

thread_local SharingTally* innermost = nullptr;

}  // namespace

SharingTally::SharingTally() : outer_(std::exchange(innermost, this)) {}
SharingTally::~SharingTally() { innermost = outer_; }

void SharingTally::Count(double nanoseconds, int64_t threads) {
  if (innermost == nullptr || threads == 1) return;
  innermost->saved_nanoseconds_ +=
      nanoseconds - nanoseconds / static_cast<double>(threads) - kCostOfSharing;
}

}  // namespace nnmux
