#pragma once

#include <atomic>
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

// Totals over finished requests. Add() is on every run's path: it takes no lock and allocates
// nothing.
struct RunStats {
  void Add(const RunRecord& record) {
    runs.fetch_add(1, std::memory_order_relaxed);
    wait_ns.fetch_add(record.finished_ns - record.submitted_ns - record.compute_ns,
                      std::memory_order_relaxed);
    busy_ns.fetch_add(record.compute_ns, std::memory_order_relaxed);
  }

  std::atomic<int64_t> runs = 0;
  std::atomic<int64_t> wait_ns = 0;
  std::atomic<int64_t> busy_ns = 0;
};

}  // namespace nnmux
