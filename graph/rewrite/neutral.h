// Rewrites that help every backend. Their results are ONNX's operators and the quantised ones.
#pragma once

#include "graph/rule.h"

namespace nnmux {

// Drops no-ops, inlines an If whose condition is known, and merges neighbouring reshapes and
// transposes.
void AddSimplifyingRules(Rules& rules);

// Turns DequantizeLinear, a float operator and QuantizeLinear into one quantised operator.
void AddQuantizingRules(Rules& rules);

// Folds a DequantizeLinear of constants that no quantised operator took. Runs after the above has
// settled.
void AddDequantizingRules(Rules& rules);

// Recognises layer norm, GELU and the like where exporters spell them out.
void AddRecognizingRules(Rules& rules);

// Folds batch norms, constant scales, biases and padding into convolutions and matrix products.
void AddWeightFoldingRules(Rules& rules);

// Applies all of them.
absl::Status ApplyNeutralRules(Graph& graph, const Evaluator& evaluator);

}  // namespace nnmux
