#include "kernels/registry.h"

namespace nnmux {

void AddQuantizedKernels(Registry& /*registry*/) {}

}  // namespace nnmux
