// MediaTek's APUs, through the Neuron adapter.
#pragma once

#include "backends/module.h"

namespace nnmux::neuron {

absl::StatusOr<OpenedModule> OpenBackend(const ModuleEnvironment& environment);

}  // namespace nnmux::neuron
