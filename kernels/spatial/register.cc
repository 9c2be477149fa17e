#include "kernels/registry.h"
#include "kernels/spatial/pool_planar.h"
#include "kernels/spatial/spatial.h"

namespace nnmux {

void AddSpatialKernels(Registry& registry) {
  AddChannelsLastPoolKernels(registry);
  AddPlanarPoolKernels(registry);
  AddGenericPoolKernels(registry);
  AddGridSampleKernels(registry);
  AddResizeKernels(registry);
  AddRoiAlignKernels(registry);
}

}  // namespace nnmux
