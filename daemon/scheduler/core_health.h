#pragma once

#include <vector>

#include "daemon/scheduler/forecast.h"

namespace nnmux {

// Rests the cores of a device that hang. Pure policy, told the time.
class CoreHealth {
 public:
  struct HungModel {
    // One that has run well before is not the likely cause, nor are two in a row.
    bool has_run = false;
    // A tenant can make its own model hang at will, so those rest a core only while no other rests.
    bool is_a_tenants = false;
  };

  // The first `shared` cores take every class's work, and one of those always stays in use.
  CoreHealth(int cores, int shared) : cores_(cores), shared_(shared) {}

  void OnSuccess(int core) { cores_[core].hangs_in_a_row = 0; }
  // Returns for how long the core is rested, or 0.
  int64_t OnHang(int core, HungModel model, int64_t now);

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
