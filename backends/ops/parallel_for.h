#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "base/priority.h"

namespace nnmux::ops {

inline constexpr int kMostThreads = 64;

// Calls `body` for each index below `count`, and returns when all calls have. `thread` is below
// `threads`, and 0 is the caller. With as many threads as indices, the calls may wait for each
// other. Inside another ParallelFor(), the caller makes all the calls.
//
// The caller must be a thread of the class `priority`. The others are that class's own, started by
// the first call that needs them, so they inherit its policy. A realtime caller lends its priority
// to those that it waits for. A steady call allocates nothing.
void ParallelFor(Priority priority, int threads, int64_t count,
                 absl::FunctionRef<void(int64_t index, int thread)> body);

}  // namespace nnmux::ops
