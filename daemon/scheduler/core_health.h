#pragma once

#include <vector>

#include "daemon/scheduler/forecast.h"

namespace nnmux {

// Rests the cores of a device that hang. Pure policy, told the time.
class CoreHealth {
 public:
  // The first `shared` cores take every class's work, and one of those always stays in use.
  CoreHealth(int cores, int shared) : cores_(cores), shared_(shared) {}

  void OnSuccess(int core) { cores_[core].hangs_in_a_row = 0; }
  // A model that has run well before is not the likely cause, nor are two in a row. Returns for how
  // long the core is rested, or 0.
  int64_t OnHang(int core, bool model_has_run, int64_t now);

  CoreSet Resting(int64_t now) const;
  // When that next changes by itself.
  int64_t NextChange(int64_t now) const;

 private:
  struct Core {
    int hangs_in_a_row = 0;
    int64_t rests_until = 0;
  };

  std::vector<Core> cores_;
  const int shared_;
};

}  // namespace nnmux
