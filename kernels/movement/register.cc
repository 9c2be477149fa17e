#include "kernels/registry.h"

namespace nnmux {

void AddMovementKernels(Registry& /*registry*/) {}

}  // namespace nnmux
