// The backend for Qualcomm's SNPE. docs/snpe.md describes it.
#pragma once

#include "backends/module.h"

namespace nnmux::snpe {

absl::StatusOr<OpenedModule> OpenBackend(const ModuleEnvironment& environment);

}  // namespace nnmux::snpe
