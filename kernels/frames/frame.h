#pragma once

#include "kernels/registry.h"

namespace nnmux {

// Frames and strides, at the ports of a model.
void AddPortKernels(Registry& registry);

}  // namespace nnmux
