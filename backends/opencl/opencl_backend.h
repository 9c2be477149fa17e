#pragma once

#include "backends/module.h"

namespace nnmux::opencl {

// The OpenModuleFunction of the backend "opencl". Runs complete before Execution::Start() returns.
absl::StatusOr<OpenedModule> OpenBackend(const ModuleEnvironment& environment);

}  // namespace nnmux::opencl
