#include "kernels/movement/movement.h"

namespace nnmux {

void AddMovementKernels(Registry& registry) {
  AddCopyKernels(registry);
  AddGatherKernels(registry);
  AddGeneratorKernels(registry);
}

}  // namespace nnmux
