// How the kernel is asked to treat the daemon's threads.
#pragma once

#include <span>

#include "base/priority.h"

namespace nnmux {

// Gives the calling thread the kernel's policy for `priority`: SCHED_FIFO at `fifo_priority` for
// realtime (0 leaves it as it is), and SCHED_IDLE for background. Fails without the right to.
absl::Status SetThreadPriority(Priority priority, int fifo_priority);

// Confines the calling thread, and those that it starts, to `cores`. Empty leaves it as it is.
absl::Status SetThreadCores(std::span<const int> cores);

}  // namespace nnmux
