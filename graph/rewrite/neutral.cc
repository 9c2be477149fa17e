#include "graph/rewrite/neutral.h"

namespace nnmux {

absl::Status ApplyNeutralRules(Graph& graph, const Evaluator& evaluator) {
  Rules rules;
  AddSimplifyingRules(rules);
  AddQuantizingRules(rules);
  NNMUX_RETURN_IF_ERROR(ApplyRules(graph, rules, evaluator));
  rules.clear();
  AddSimplifyingRules(rules);
  AddDequantizingRules(rules);
  AddRecognizingRules(rules);
  AddWeightFoldingRules(rules);
  return ApplyRules(graph, rules, evaluator);
}

}  // namespace nnmux
