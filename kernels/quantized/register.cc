#include "kernels/quantized/quantized.h"

namespace nnmux {

void AddQuantizedKernels(Registry& registry) {
  quantized::AddAveragePoolKernel(registry);
  quantized::AddBinaryKernel(registry);
  quantized::AddConvIntegerKernel(registry);
  quantized::AddDepthwiseKernel(registry);  // Before the product, which takes any convolution.
  quantized::AddDynamicQuantizeKernel(registry);
  quantized::AddLookupKernel(registry);
  quantized::AddProductKernels(registry);
  quantized::AddQuantizeKernels(registry);
}

}  // namespace nnmux
