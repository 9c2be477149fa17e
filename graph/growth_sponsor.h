#pragma once

#include <cstddef>

#include "absl/status/status.h"

namespace nnmux {

// While one lives, its thread's GrowthLimit asks it before growing, and fails if it refuses.
class GrowthSponsor {
 public:
  GrowthSponsor(const GrowthSponsor&) = delete;
  GrowthSponsor& operator=(const GrowthSponsor&) = delete;

  // `bytes` is all the growth so far and about to be made. `earned` is the part of the limit's
  // allowance that comes from the model's size.
  virtual absl::Status Cover(size_t bytes, size_t earned) = 0;

 protected:
  GrowthSponsor();
  ~GrowthSponsor();

 private:
  GrowthSponsor* const outer_;
};

}  // namespace nnmux
