#include "kernels/quantized/quantized.h"

namespace nnmux {

void AddQuantizedKernels(Registry& registry) { AddQuantizeKernels(registry); }

}  // namespace nnmux
