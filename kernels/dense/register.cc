#include "kernels/registry.h"

namespace nnmux {

void AddDenseKernels(Registry& /*registry*/) {}

}  // namespace nnmux
