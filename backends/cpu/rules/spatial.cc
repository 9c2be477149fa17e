// Puts pools and Resize into the layout of the convolutions around them.
#include "backends/cpu/rules/rules.h"
#include "graph/ops/movement.h"
#include "graph/ops/pooling.h"

namespace nnmux {
namespace {

bool LowerPool(Builder& builder, Node& node) {
  const bool needs_indices = node.output(1) != nullptr && !node.output(1)->IsUnused();
  if (needs_indices || node.input(0)->type == ElementType::kFloat64) return false;
  const Ints permutation = ToChannelsLast(node.attributes.IntList("kernel_shape").size() + 2);
  Value* pooled = builder.Op(node.op == "MaxPool" ? kChannelsLastMaxPool : kChannelsLastAveragePool,
                             {builder.Transpose(node.input(0), permutation)}, node.attributes);
  return builder.Replace(node, {builder.Transpose(pooled, Inverse(permutation)), nullptr});
}

// Resize works in any layout: its `axes` say where the scales and sizes apply.
bool MoveTransposePastResize(Builder& builder, Node& node) {
  const Node* transpose = node.input(0)->ProducerIf("Transpose");
  if (transpose == nullptr) return false;
  const Ints permutation = transpose->attributes.IntList("perm");
  if (permutation.empty()) return false;
  const absl::StatusOr<Ints> axes =
      DistinctAxes(node.attributes.IntList("axes"), permutation.size());
  if (!axes.ok()) return false;
  Attributes attributes = node.attributes;
  attributes.Set("axes", axes->empty() ? permutation : Permuted(permutation, *axes));
  Values inputs = node.inputs;
  inputs[0] = transpose->input(0);
  Value* resized = builder.Op("Resize", std::move(inputs), std::move(attributes));
  return builder.Replace(node, {builder.Transpose(resized, permutation)});
}

}  // namespace

void AddSpatialLoweringRules(Rules& rules) {
  rules.push_back({"AveragePool", LowerPool});
  rules.push_back({"MaxPool", LowerPool});
}

void AddSpatialLayoutRules(Rules& rules) { rules.push_back({"Resize", MoveTransposePastResize}); }

}  // namespace nnmux
