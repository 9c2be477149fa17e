// The CPU backend's rewrites. They run in phases, each until it settles.
#pragma once

#include "graph/rule.h"

namespace nnmux {

inline Rules CollectRules(std::initializer_list<void (*)(Rules&)> families) {
  Rules rules;
  for (const auto add : families) add(rules);
  return rules;
}

// Before the neutral rules: a float16 or bfloat16 node that no kernel takes is computed in float32.
void AddWideningRules(Rules& rules);

// Phase 1, lowering: operators become the forms that have kernels. Those that work on images become
// channels-last operators between two Transposes. Weights are packed after the last phase at load,
// so a node with weights must be lowered even while its input shapes are unknown.
void AddDenseLoweringRules(Rules& rules);
// Ahead of those, for the CPU alone.
void AddLineLoweringRules(Rules& rules);
void AddMathLoweringRules(Rules& rules);
void AddQuantizedLoweringRules(Rules& rules);
void AddSpatialLoweringRules(Rules& rules);

// Phase 2, layout: Transposes move towards the outputs until they meet and cancel.
void AddLayoutRules(Rules& rules);
void AddSpatialLayoutRules(Rules& rules);

// Phase 3: convolutions and matrix products absorb their neighbours.
void AddQuantizedFusionRules(Rules& rules);
void AddDenseFusionRules(Rules& rules);
// With them: rewrites that suit only the CPU's kernels.
void AddDenseAlgebraRules(Rules& rules);
void AddLineFusionRules(Rules& rules);

// Phase 4: the data movement that is left is composed into as few copies as can be.
void AddMovementFusionRules(Rules& rules);

// Phase 5: chains of element-wise operators that no other kernel took become one.
void AddMathFusionRules(Rules& rules);

}  // namespace nnmux
