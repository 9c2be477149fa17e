#pragma once

#include "kernels/registry.h"

namespace nnmux {

void AddRandomKernel(Registry& registry);

}  // namespace nnmux
