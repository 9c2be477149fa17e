#include "kernels/registry.h"

namespace nnmux {

void AddSpatialKernels(Registry& /*registry*/) {}

}  // namespace nnmux
