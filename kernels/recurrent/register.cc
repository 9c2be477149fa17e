#include "kernels/registry.h"

namespace nnmux {

void AddRecurrentKernels(Registry& /*registry*/) {}

}  // namespace nnmux
