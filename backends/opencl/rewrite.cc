#include "backends/opencl/rewrite.h"

#include "backends/cpu/optimize.h"
#include "backends/cpu/rules/dense.h"
#include "backends/cpu/rules/math.h"
#include "backends/cpu/rules/rules.h"
#include "graph/rewrite/neutral.h"
#include "kernels/opencl/nodes.h"

namespace nnmux::opencl {
namespace {

bool FuseChain(Builder& builder, Node& node) {
  return FuseWithProducer(builder, node, {HasElementFunction, kMostChainInputs, kMostChainNodes});
}

// Attention stays two products and a softmax.
void AddEpilogueRules(Rules& rules) {
  AddDenseFusionRules(rules);
  std::erase_if(rules, [](const Rule& rule) {
    return rule.apply == FuseAttention || rule.apply == FuseAttentionOutput;
  });
}

}  // namespace

absl::Status Rewrite(Graph& graph) {
  static const auto* const kPhases = new std::vector<Rules>{
      CollectRules({AddSimplifyingRules, AddDenseLoweringRules, AddSpatialLoweringRules,
                    AddMathLoweringRules}),
      CollectRules({AddSimplifyingRules, AddLayoutRules, AddSpatialLayoutRules}),
      CollectRules({AddSimplifyingRules, AddEpilogueRules}),
      CollectRules({AddSimplifyingRules, AddMovementFusionRules}), Rules{{"", FuseChain}}};
  NNMUX_RETURN_IF_ERROR(ApplyNeutralRules(graph, EvaluateOnCpu));
  for (const Rules& phase : *kPhases)
    NNMUX_RETURN_IF_ERROR(ApplyRules(graph, phase, EvaluateOnCpu));
  return absl::OkStatus();
}

}  // namespace nnmux::opencl
