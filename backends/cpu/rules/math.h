#pragma once

#include "graph/rule.h"

namespace nnmux {

// Part of AddMathLoweringRules: it must see activations before any kernel has absorbed them.
void AddShrinkingRules(Rules& rules);

}  // namespace nnmux
