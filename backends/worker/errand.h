#pragma once

#include <cstdint>

namespace nnmux::worker {

// What a worker's thread is doing for the daemon, which is told if the thread dies.
struct Errand {
  uint64_t call = 0;  // The number of a call.
  uint64_t lane = 0;  // One more than that of a lane.
};

}  // namespace nnmux::worker

// The calling thread's. The worker program exports it, for modules that hand work to their threads.
extern "C" [[gnu::weak, gnu::visibility("default")]] nnmux::worker::Errand* NnmuxErrand();
