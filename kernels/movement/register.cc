#include "kernels/movement/movement.h"
#include "kernels/movement/random.h"

namespace nnmux {

void AddMovementKernels(Registry& registry) {
  AddCopyKernels(registry);
  AddGatherKernels(registry);
  AddScatterKernels(registry);
  AddGeneratorKernels(registry);
  AddRandomKernel(registry);
  AddTopKKernel(registry);
  AddSuppressionKernel(registry);
  AddPositionKernels(registry);
  AddUniqueKernel(registry);
  AddCol2ImKernels(registry);
}

}  // namespace nnmux
