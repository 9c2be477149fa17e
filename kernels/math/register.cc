#include "kernels/math/math.h"

namespace nnmux {

void AddMathKernels(Registry& registry) {
  AddElementwiseKernels(registry);
  AddReductionKernels(registry);
  AddScanningKernels(registry);
  AddSoftmaxKernels(registry);
  AddLayerNormKernels(registry);
}

}  // namespace nnmux
