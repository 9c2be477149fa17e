#include "backends/cpu/optimize.h"

#include <algorithm>

#include "backends/cpu/rules/rules.h"
#include "graph/ops/math.h"
#include "graph/rewrite/neutral.h"
#include "kernels/registry.h"

namespace nnmux {
namespace {

using AddRules = void (*)(Rules&);

Rules Collect(std::initializer_list<AddRules> families) {
  Rules rules;
  for (const AddRules add : families) add(rules);
  return rules;
}

absl::StatusOr<std::vector<Tensor>> Evaluate(const Node& node) {
  return Registry::Builtin().Evaluate(node);
}

std::vector<std::string> SubgraphNames(const Node& node) {
  std::vector<std::string> names;
  if (node.op == kFusedElementwise) return names;  // Its body is a kernel's program.
  for (const Attribute& attribute : node.attributes.all()) {
    if (attribute.kind() == AttributeKind::kGraph) names.push_back(attribute.name);
  }
  return names;
}

// Comes before any rule, since values that an unknown operator makes may lack even a type.
absl::Status RefuseUnknownOperators(const Graph& graph) {
  for (const Node* node : graph.Nodes()) {
    if (node->definition == nullptr) return Registry::Builtin().Find(*node).status();
    for (const std::string& name : SubgraphNames(*node)) {
      NNMUX_RETURN_IF_ERROR(RefuseUnknownOperators(*node->attributes.FindGraph(name)));
    }
  }
  return absl::OkStatus();
}

absl::Status ApplyCpuRules(Graph& graph) {
  static const auto* const kWidening = new Rules(Collect({AddWideningRules}));
  static const auto* const kPhases = new std::vector<Rules>{
      Collect({AddSimplifyingRules, AddDenseLoweringRules, AddQuantizedLoweringRules,
               AddSpatialLoweringRules, AddMathLoweringRules}),
      Collect({AddSimplifyingRules, AddLayoutRules, AddSpatialLayoutRules}),
      Collect({AddSimplifyingRules, AddDenseFusionRules, AddQuantizedFusionRules}),
      Collect({AddSimplifyingRules, AddMovementFusionRules}), Collect({AddMathFusionRules})};
  NNMUX_RETURN_IF_ERROR(ApplyRules(graph, *kWidening, Evaluate));
  NNMUX_RETURN_IF_ERROR(ApplyNeutralRules(graph, Evaluate));
  for (const Rules& phase : *kPhases) NNMUX_RETURN_IF_ERROR(ApplyRules(graph, phase, Evaluate));
  return absl::OkStatus();
}

// Marks a node whose subgraphs have been optimised.
class SubgraphsDone final : public NodeState {};

// Gives the subgraphs the constants among the node's inputs, so that their weights are packed once
// for all shapes.
absl::Status OptimizeSubgraphs(Node& node) {
  const bool is_loop = node.op == "Loop";
  const size_t first_invariant = is_loop ? 2 + node.attributes.Int("carried") : 1;
  const size_t not_passed = is_loop ? 0 : 1;
  for (const std::string& name : SubgraphNames(node)) {
    Graph subgraph = node.attributes.FindGraph(name)->Clone();
    for (size_t index = first_invariant; index < node.inputs.size(); ++index) {
      if (const Tensor* constant = node.constant(index)) {
        subgraph.ReplaceUses(subgraph.inputs()[index - not_passed],
                             subgraph.AddConstant(*constant));
      }
    }
    NNMUX_RETURN_IF_ERROR(OptimizeForCpu(subgraph));
    node.attributes.Set(name, std::make_shared<const Graph>(std::move(subgraph)));
  }
  node.state = std::make_shared<SubgraphsDone>();
  return absl::OkStatus();
}

absl::Status PackWeights(Graph& graph, Node& node) {
  const absl::StatusOr<const Creator*> creator = Registry::Builtin().Find(node);
  // Until its shapes are known, a rule may yet turn the node into others.
  if (!creator.ok()) return node.HasShapes() ? creator.status() : absl::OkStatus();
  if ((*creator)->prepare == nullptr) return absl::OkStatus();
  NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<const Kernel> kernel, Registry::Builtin().Prepare(node));
  // With nothing packed there is nothing to keep, and more inputs may be constant next time.
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    if (node.constant(index) == nullptr || !kernel->packed_inputs().Has(index)) continue;
    Value* packed = graph.AddCopy(*node.inputs[index]);
    packed->constant.reset();
    packed->packed = true;
    graph.SetInput(node, index, packed);
    node.state = kernel;
  }
  return absl::OkStatus();
}

}  // namespace

bool IsView(const Node& node) { return node.definition != nullptr && node.definition->reshapes; }

absl::Status OptimizeForCpu(Graph& graph) {
  graph.RemoveUnused();
  NNMUX_RETURN_IF_ERROR(RefuseUnknownOperators(graph));
  NNMUX_RETURN_IF_ERROR(ApplyCpuRules(graph));
  for (Node* node : graph.Nodes()) {
    if (node->state != nullptr || IsView(*node)) continue;
    NNMUX_RETURN_IF_ERROR(SubgraphNames(*node).empty() ? PackWeights(graph, *node)
                                                       : OptimizeSubgraphs(*node));
  }
  return absl::OkStatus();
}

size_t WeightBytes(const Graph& graph) {
  size_t bytes = 0;
  std::vector<bool> counted(graph.value_count());
  const auto count_constants = [&](const Values& values) {
    for (const Value* value : values) {
      if (value == nullptr || !value->constant || counted[value->id]) continue;
      counted[value->id] = true;
      bytes += value->byte_size();
    }
  };
  count_constants(graph.outputs());
  for (const Node* node : graph.Nodes()) {
    count_constants(node->inputs);
    if (const auto* kernel = dynamic_cast<const Kernel*>(node->state.get())) {
      bytes += kernel->packed_bytes();
    }
    for (const std::string& name : SubgraphNames(*node)) {
      bytes += WeightBytes(*node->attributes.FindGraph(name));
    }
  }
  return bytes;
}

}  // namespace nnmux
