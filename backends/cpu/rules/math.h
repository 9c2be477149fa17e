#pragma once

#include "graph/rule.h"

namespace nnmux {

// Part of AddMathLoweringRules: it must see activations before any kernel has absorbed them.
void AddShrinkingRules(Rules& rules);

// What a backend's kernel for nnmux::Elementwise takes.
struct ChainLimits {
  bool (*has_function)(const Node& node);
  size_t inputs;
  size_t nodes;
};
// The rule of AddMathFusionRules, for any backend.
bool FuseWithProducer(Builder& builder, Node& node, const ChainLimits& limits);

}  // namespace nnmux
