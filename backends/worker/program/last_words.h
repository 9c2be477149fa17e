// Tells the daemon which piece of work a worker died in, so that it does not suspect the others.
#pragma once

#include <cstdint>

#include "base/priority.h"

namespace nnmux::worker {

// From now on, a crash or an exit() on a thread that has said what it does is reported.
void ReportLastWords();

void ThreadServesCall(uint64_t call);
void ThreadServesLane(Priority lane);

}  // namespace nnmux::worker
