// Tells the daemon which piece of work a worker died in, so that it does not suspect the others.
#pragma once

#include "backends/worker/errand.h"

namespace nnmux::worker {

// From now on, a crash or an exit() on a thread that has an errand is reported.
void ReportLastWords();

}  // namespace nnmux::worker
