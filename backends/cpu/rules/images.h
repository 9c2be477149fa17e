// Rewrites of operators on images that suit only the CPU's kernels.
#pragma once

#include "graph/rule.h"

namespace nnmux {

// Ahead of phase 1.
void AddImageLoweringRules(Rules& rules);
// With phase 3.
void AddImageFusionRules(Rules& rules);

}  // namespace nnmux
