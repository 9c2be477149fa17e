#include "backends/neuron/lower.h"

#include <algorithm>
#include <unordered_map>

#include "backends/cpu/optimize.h"
#include "backends/cpu/rules/rules.h"
#include "backends/neuron/lowering.h"
#include "graph/growth.h"
#include "graph/ops/dense_fused.h"
#include "graph/rewrite/neutral.h"

namespace nnmux::neuron {
namespace {

absl::Status LowerView(Lowering& l, const Node& node) {
  return l.Set(node.output(), l.Any(node.inputs[0]));
}

const NodeLowering* FindLowering(const Node& node) {
  static constexpr NodeLowering kView{"", LowerView, Data::kFloatsOrLevels};
  if (node.definition == nullptr) return nullptr;
  if (IsView(node)) return &kView;
  for (const auto family : {LayerLowerings, MathLowerings, MovementLowerings, QuantizedLowerings}) {
    for (const NodeLowering& lowering : family()) {
      if (lowering.op == node.op) return &lowering;
    }
  }
  return nullptr;
}

bool MakeConvChannelsLast(Builder& builder, Node& node) {
  const Ints order = ToChannelsLast(node.inputs[0]->rank());
  Values inputs = node.inputs;
  inputs[0] = builder.Transpose(inputs[0], order);
  return builder.Replace(
      node, {builder.Transpose(builder.Op(kFusedConv, inputs, node.attributes), Inverse(order))});
}

// The CPU backend's rules put images channels-last, as Neuron has them, and cancel the Transposes.
absl::Status Rewrite(Graph& graph) {
  static const auto* const kPhases = [] {
    Rules lowering = CollectRules({AddMathLoweringRules});
    std::erase_if(lowering, [](const Rule& rule) {
      return rule.op != "BatchNormalization" && rule.op != "InstanceNormalization";
    });
    lowering.push_back({"Conv", MakeConvChannelsLast});
    for (const auto add :
         {AddSimplifyingRules, AddQuantizedLoweringRules, AddSpatialLoweringRules}) {
      add(lowering);
    }
    return new std::vector<Rules>{
        lowering, CollectRules({AddSimplifyingRules, AddLayoutRules, AddSpatialLayoutRules})};
  }();
  for (const Rules& phase : *kPhases) {
    NNMUX_RETURN_IF_ERROR(ApplyRules(graph, phase, EvaluateOnCpu));
  }
  return absl::OkStatus();
}

absl::Status LowerNode(Lowering& l, const Node& node) {
  if (!node.HasShapes()) return Unsupported("its shape depends on the data");
  const auto is_done = [&](const Value* output) { return output->count() == 0 || l.Find(output); };
  if (std::ranges::all_of(node.outputs, is_done)) return absl::OkStatus();
  NNMUX_RETURN_IF_ERROR(CheckNode(node, [](const Value* input) { return !!input->constant; }));
  const auto lower = FindLowering(node)->lower;
  if (lower == nullptr) return Unsupported("Neuron has no operation for this form of it");
  if (node.op != "Concat" && node.inputs[0]->count() == 0) return Unsupported("its input is empty");
  l.Refuse(lower(l, node));
  return l.TakeRefusal();
}

}  // namespace

absl::Status CheckNode(const Node& node, absl::FunctionRef<bool(const Value*)> will_be_constant) {
  const NodeLowering* lowering = FindLowering(node);
  if (lowering == nullptr) return Unsupported("Neuron has no operation for it");
  const bool takes_levels = lowering->data == Data::kFloatsOrLevels;
  const auto check_type = [&](const Value& value) {
    if (value.type == ElementType::kFloat32 || (takes_levels && Is8Bit(value.type))) {
      return absl::OkStatus();
    }
    return Unsupported("it has a tensor of ", Name(value.type), ", expected float32",
                       takes_levels ? ", int8 or uint8" : "");
  };
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const Value* input = node.inputs[index];
    if (input == nullptr) continue;
    if (!lowering->constant_inputs.Has(index) && !node.definition->control_inputs.Has(index)) {
      NNMUX_RETURN_IF_ERROR(check_type(*input));
    } else if (!will_be_constant(input)) {
      return Unsupported("input ", index, " is computed, expected a constant");
    }
  }
  for (const Value* output : node.outputs) {
    if (output == node.output() || !output->IsUnused()) NNMUX_RETURN_IF_ERROR(check_type(*output));
  }
  return absl::OkStatus();
}

absl::StatusOr<Lowered> Lower(Graph graph) {
  // What a rule makes of a node keeps its name, which thus leads back to its position.
  size_t position = 0;
  for (Node* node : graph.Nodes()) node->name = Cat(position++);
  NNMUX_RETURN_IF_ERROR(Rewrite(graph));

  Lowered lowered;
  Lowering l(graph);
  for (const Node* node : graph.Nodes()) {
    l.node = std::stoul(node->name);
    const absl::Status status = LowerNode(l, *node);
    NNMUX_RETURN_IF_ERROR(GrowthLimit::Check());
    if (status.ok()) continue;
    lowered.refusals.emplace(l.node, status);
    if (!node->HasShapes()) break;
  }
  if (!lowered.refusals.empty()) return lowered;

  std::unordered_map<const Value*, size_t> input_places;
  for (const Value* input : graph.inputs()) input_places.emplace(input, input_places.size());
  std::unordered_map<Id, size_t> sources;
  for (size_t at = 0; at < l.inputs().size(); ++at) {
    sources[l.program.inputs[at]] = input_places[l.inputs()[at]];
  }
  std::unordered_map<Id, size_t> output_places;
  const auto export_operand = [&](Id id) {
    const auto [place, is_new] = output_places.emplace(id, output_places.size());
    if (is_new) l.program.outputs.push_back(id);
    return place->second;
  };
  for (const Value* value : graph.outputs()) {
    Lowered::Output& output =
        lowered.outputs.emplace_back(Lowered::Output{value->type, *value->shape});
    const std::optional<Id> id = l.Find(value);
    if (value->count() == 0) continue;
    if (value->constant || (id && l[*id].constant)) {
      output.constant = value->constant ? value->constant : l[*id].constant;
    } else if (id && l[*id].producer) {
      output.program_output = export_operand(*id);
    } else {
      output.graph_input = id ? sources[*id] : input_places[value];
    }
  }
  const std::vector<Id> inputs = l.program.inputs;
  for (const size_t place : l.program.Prune())
    lowered.graph_inputs.push_back(sources[inputs[place]]);
  lowered.program = std::move(l.program);
  return lowered;
}

}  // namespace nnmux::neuron
