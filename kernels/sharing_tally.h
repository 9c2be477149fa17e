#pragma once

#include <cstdint>

namespace nnmux {

// Adds up, while it lives, what is to be gained from the steps that this thread's calls of
// Environment::TaskCount() share out. Whether to share a short step depends on the others: among
// shared ones it should stay where its data is, but a model of short steps is best left on one
// core.
class SharingTally {
 public:
  SharingTally();
  SharingTally(const SharingTally&) = delete;
  SharingTally& operator=(const SharingTally&) = delete;
  ~SharingTally();

  // A step of `nanoseconds` that `threads` will share.
  static void Count(double nanoseconds, int64_t threads);

  // Whether one thread would be faster.
  bool loses() const { return saved_nanoseconds_ < 0; }

 private:
  SharingTally* outer_;
  double saved_nanoseconds_ = 0;
};

}  // namespace nnmux
