// The end of a fused kernel whose sums are in memory.
#pragma once

#include <cstdint>

#include "graph/ops/activation.h"

namespace nnmux {

// output[i] = activation(sums[i] + residual[i]) for i < count. `residual` may be null.
using FinishFunction = void (*)(const Activation& activation, const float* sums,
                                const float* residual, int64_t count, float* output);

FinishFunction BestFinishFunction();

}  // namespace nnmux
