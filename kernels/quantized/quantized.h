// The parts of the quantised family.
#pragma once

#include "kernels/registry.h"

namespace nnmux::quantized {

void AddAveragePoolKernel(Registry& registry);
void AddBinaryKernel(Registry& registry);
void AddConvIntegerKernel(Registry& registry);
void AddDepthwiseKernel(Registry& registry);
void AddDynamicQuantizeKernel(Registry& registry);
void AddLookupKernel(Registry& registry);
// Convolutions and matrix products.
void AddProductKernels(Registry& registry);
// QuantizeLinear and DequantizeLinear.
void AddQuantizeKernels(Registry& registry);

}  // namespace nnmux::quantized
