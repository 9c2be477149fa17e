#include "backends/cpu/optimize.h"

#include <algorithm>
#include <unordered_set>

#include "backends/cpu/rules/images.h"
#include "backends/cpu/rules/rules.h"
#include "graph/growth.h"
#include "graph/ops/math.h"
#include "graph/rewrite/expand_attention.h"
#include "graph/rewrite/neutral.h"
#include "kernels/registry.h"

namespace nnmux {
namespace {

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
  static const auto* const kWidening = new Rules(CollectRules({AddWideningRules}));
  static const auto* const kPhases = new std::vector<Rules>{
      // Widens again, for the branches that have been inlined since.
      CollectRules({AddSimplifyingRules, AddWideningRules, AddAttentionExpandingRules,
                    AddLineLoweringRules, AddImageLoweringRules, AddDenseLoweringRules,
                    AddQuantizedLoweringRules, AddSpatialLoweringRules, AddMathLoweringRules}),
      CollectRules({AddSimplifyingRules, AddLayoutRules, AddSpatialLayoutRules}),
      CollectRules({AddSimplifyingRules, AddQuantizedFusionRules, AddDenseFusionRules,
                    AddDenseAlgebraRules, AddLineFusionRules, AddImageFusionRules}),
      CollectRules({AddSimplifyingRules, AddMovementFusionRules}),
      CollectRules({AddMathFusionRules})};
  NNMUX_RETURN_IF_ERROR(ApplyRules(graph, *kWidening, EvaluateOnCpu));
  NNMUX_RETURN_IF_ERROR(ApplyNeutralRules(graph, EvaluateOnCpu));
  for (const Rules& phase : *kPhases)
    NNMUX_RETURN_IF_ERROR(ApplyRules(graph, phase, EvaluateOnCpu));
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
  GrowthLimit::Count(kernel->packed_bytes());
  return WithContext(GrowthLimit::Check(), node.Label());
}

// `counted` holds the addresses of the bytes and kernels that have been seen.
size_t UncountedBytes(const Graph& graph, std::unordered_set<const void*>& counted) {
  size_t bytes = 0;
  const auto count_constants = [&](const Values& values) {
    for (const Value* value : values) {
      if (value != nullptr && value->constant && counted.insert(value->constant->data()).second) {
        bytes += value->byte_size();
      }
    }
  };
  count_constants(graph.outputs());
  for (const Node* node : graph.Nodes()) {
    count_constants(node->inputs);
    const auto* kernel = dynamic_cast<const Kernel*>(node->state.get());
    if (kernel != nullptr && counted.insert(kernel).second) bytes += kernel->packed_bytes();
    for (const std::string& name : SubgraphNames(*node)) {
      bytes += UncountedBytes(*node->attributes.FindGraph(name), counted);
    }
  }
  return bytes;
}

GrowthLimit LimitGrowthOf(const Graph& graph) {
  return GrowthLimit(GrowthLimit::AllowanceFor(WeightBytes(graph)));
}

// A graph of that node alone.
Graph Isolate(const Node& node) {
  Graph graph;
  Values inputs;
  for (const Value* input : node.inputs) {
    inputs.push_back(input == nullptr  ? nullptr
                     : input->constant ? graph.AddCopy(*input)
                                       : graph.AddInput(input->name, input->type, input->shape));
  }
  Values outputs;
  for (const Value* output : node.outputs) {
    outputs.push_back(graph.AddCopy(*output));
    if (!output->IsUnused()) graph.AddOutput(outputs.back());
  }
  graph.Insert(node, std::move(inputs), std::move(outputs))->definition = node.definition;
  return graph;
}

absl::Status FindKernels(Graph graph) {
  NNMUX_RETURN_IF_ERROR(RefuseUnknownOperators(graph));
  NNMUX_RETURN_IF_ERROR(ApplyCpuRules(graph));
  for (const Node* node : graph.Nodes()) {
    const std::vector<std::string> subgraphs = SubgraphNames(*node);
    for (const std::string& name : subgraphs) {
      NNMUX_RETURN_IF_ERROR(FindKernels(node->attributes.FindGraph(name)->Clone()));
    }
    if (subgraphs.empty() && !IsView(*node) && node->HasShapes()) {
      NNMUX_RETURN_IF_ERROR(Registry::Builtin().Find(*node).status());
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> EvaluateOnCpu(const Node& node) {
  return Registry::Builtin().Evaluate(node);
}

absl::Status SetInputShape(Value& input, const Shape& shape) {
  if (input.shape && *input.shape != shape) {
    return Invalid("input ", Quoted(input.name), " has shape ", ToString(shape), ", expected ",
                   ToString(*input.shape));
  }
  input.shape = shape;
  return absl::OkStatus();
}

absl::Status RewriteForAnyBackend(Graph& graph) {
  const GrowthLimit limit = LimitGrowthOf(graph);
  return ApplyNeutralRules(graph, EvaluateOnCpu);
}

absl::Status CheckForCpu(const Node& node) {
  Graph graph = Isolate(node);
  const GrowthLimit limit = LimitGrowthOf(graph);
  return FindKernels(std::move(graph));
}

bool IsView(const Node& node) { return node.definition != nullptr && node.definition->reshapes; }

absl::Status OptimizeForCpu(Graph& graph) {
  graph.RemoveUnused();
  NNMUX_RETURN_IF_ERROR(RefuseUnknownOperators(graph));
  const GrowthLimit limit = LimitGrowthOf(graph);
  NNMUX_RETURN_IF_ERROR(ApplyCpuRules(graph));
  for (Node* node : graph.Nodes()) {
    if (node->state != nullptr || IsView(*node)) continue;
    NNMUX_RETURN_IF_ERROR(SubgraphNames(*node).empty() ? PackWeights(graph, *node)
                                                       : OptimizeSubgraphs(*node));
  }
  return absl::OkStatus();
}

size_t WeightBytes(const Graph& graph) {
  std::unordered_set<const void*> counted;
  return UncountedBytes(graph, counted);
}

}  // namespace nnmux
