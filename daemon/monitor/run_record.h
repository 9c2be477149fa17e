#pragma once

#include <cstdint>

#include "base/priority.h"
#include "base/status.h"

namespace nnmux {

// How one request went. Times are on the steady clock.
struct RunRecord {
  Priority priority = Priority::kNormal;
  absl::StatusCode code = absl::StatusCode::kOk;
  int64_t submitted_ns = 0;
  int64_t started_ns = 0;  // Equal to `finished_ns` if it never started.
  int64_t finished_ns = 0;
  // Between those two: when at least one core worked on it, and that summed over the cores.
  int64_t compute_ns = 0;
  int64_t device_ns = 0;
  bool missed = false;   // It ended after its deadline, or after its stream's next frame was due.
  bool dropped = false;  // A newer frame took its place.
};

}  // namespace nnmux
