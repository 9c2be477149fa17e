// The module `ops`, which runs graphs of plugin nodes.
#pragma once

#include "backends/module.h"

namespace nnmux::ops {

absl::StatusOr<OpenedModule> OpenBackend(const ModuleEnvironment& environment);

}  // namespace nnmux::ops
