#pragma once

#include <cstdint>
#include <functional>

#include "backends/backend.h"
#include "daemon/scheduler/scheduler.h"
#include "graph/model.h"

namespace nnmux {

// The least of a few runs.
struct Timing {
  bool finished = false;  // If none did, the times are those at which one was stopped.
  int64_t elapsed_ns = 0;
  int64_t working_ns = 0;  // Without the time for which it waited its turn.
};

// Runs `executable` on zeros, as `payer`'s normal work, for a few seconds at most. A dynamic first
// dimension is taken to be a batch of 1. It fails for any other, since no size can stand for all.
absl::StatusOr<Timing> TimeModel(const Executable& executable, const Model& model,
                                 TimeAccount& payer);

// If `request` is TimeModel()'s, hands `plan` to the thread that waits for it and returns true.
// Another side thread might never come free, as the payer's others may be waiting for this load.
bool PlanOnTimingThread(Request& request, std::function<void()>& plan);

}  // namespace nnmux
