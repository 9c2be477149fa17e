// The kernels of pooling and resampling.
#pragma once

#include "kernels/registry.h"

namespace nnmux {

void AddChannelsLastPoolKernels(Registry& registry);
void AddGenericPoolKernels(Registry& registry);
void AddGridSampleKernels(Registry& registry);
void AddResizeKernels(Registry& registry);
void AddRoiAlignKernels(Registry& registry);

}  // namespace nnmux
