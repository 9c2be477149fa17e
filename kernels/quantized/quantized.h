// The parts of the quantised family.
#pragma once

#include "kernels/registry.h"

namespace nnmux {

// QuantizeLinear and DequantizeLinear.
void AddQuantizeKernels(Registry& registry);

}  // namespace nnmux
