#pragma once

#include <cstdint>

namespace nnmux {

// The processor time that workers have spent on this thread's calls. SideThreads charges for it as
// for the thread's own.
inline thread_local int64_t delegated_nanoseconds = 0;

}  // namespace nnmux
