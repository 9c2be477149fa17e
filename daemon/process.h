// What the daemon asks of the kernel for its whole process.
#pragma once

#include "base/status.h"
#include "daemon/config/config.h"

namespace nnmux {

// Before anything else, as it may start the program anew with the arguments `argv`.
void SetUpHeap(char** argv);

// Before any lasting thread is started. What the kernel refuses is logged, and done without.
void SetUpProcess(const CpuConfig& config);

}  // namespace nnmux
