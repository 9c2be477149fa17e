#include "kernels/registry.h"

namespace nnmux {

void AddMathKernels(Registry& /*registry*/) {}

}  // namespace nnmux
