// Normalisations that have no kernel become reductions and element-wise nodes, which follow any
// layout. All these rules wait for shapes, so that the operator's own shape rule has run.
#include "backends/cpu/rules/math.h"

#include "backends/cpu/rules/rules.h"
#include "graph/ops/math.h"
#include "kernels/registry.h"

namespace nnmux {
namespace {

bool NeedsLowering(const Node& node) {
  return node.HasShapes() && !Registry::Builtin().Find(node).ok();
}

// Input `index`, a vector, as it broadcasts along the channels of input 0.
Value* PerChannel(Builder& builder, const Node& node, size_t index) {
  return AlignWithAxis(builder, node.inputs[index], node.inputs[0], 1);
}

Value* MultiplyAdd(Builder& builder, Value* x, Value* factor, Value* term) {
  return builder.Op("Add", {builder.Op("Mul", {x, factor}), term});
}

bool LowerBatchNorm(Builder& builder, Node& node) {
  if (!node.HasShapes()) return false;
  Value* inverse = InverseDeviation(builder, PerChannel(builder, node, 4), node.attributes);
  Value* factor = builder.Op("Mul", {PerChannel(builder, node, 1), inverse});
  Value* moved_mean = builder.Op("Mul", {PerChannel(builder, node, 3), factor});
  Value* term = builder.Op("Sub", {PerChannel(builder, node, 2), moved_mean});
  return builder.Replace(node, {MultiplyAdd(builder, node.inputs[0], factor, term)});
}

bool LowerInstanceNorm(Builder& builder, Node& node) {
  if (!node.HasShapes()) return false;
  Value* x = node.inputs[0];
  // Without spatial axes the list of them would be empty, which means all.
  if (x->rank() == 2) {
    return builder.Replace(node, {builder.Op("Add", {builder.Op("Sub", {x, x}), node.inputs[2]})});
  }
  const Moments moments = MomentsOf(builder, x, AxesFrom(builder, x, 2));
  Value* inverse = InverseDeviation(builder, moments.variance, node.attributes);
  Value* factor = builder.Op("Mul", {inverse, PerChannel(builder, node, 1)});
  return builder.Replace(
      node, {MultiplyAdd(builder, moments.centered, factor, PerChannel(builder, node, 2))});
}

bool LowerGroupNorm(Builder& builder, Node& node) {
  if (!node.HasShapes()) return false;
  if (node.output()->count() == 0) return builder.Replace(node, {node.inputs[0]});
  const Shape& shape = node.input_shape(0);
  const int64_t rows = shape[0] * node.attributes.Int("num_groups");
  Value* grouped = builder.Reshape(node.inputs[0], {rows, node.output()->count() / rows});
  Value* normal =
      builder.Op("LayerNormalization", {grouped, builder.Scalar(node.output()->type, 1)},
                 {{"epsilon", node.attributes.Float("epsilon", kDefaultEpsilon)}});
  return builder.Replace(
      node, {MultiplyAdd(builder, builder.Reshape(normal, shape), PerChannel(builder, node, 1),
                         PerChannel(builder, node, 2))});
}

// For float64, very long rows, and scales that are not one row.
bool LowerRowNorm(Builder& builder, Node& node) {
  if (!NeedsLowering(node)) return false;
  Value* x = node.inputs[0];
  Value* axes = AxesFrom(builder, x, node.attributes.Int("axis", -1));
  const Moments moments = node.op == "LayerNormalization"
                              ? MomentsOf(builder, x, axes)
                              : Moments{nullptr, x, MeanSquare(builder, x, axes)};
  Value* inverse = InverseDeviation(builder, moments.variance, node.attributes);
  Value* y = builder.Op("Mul", {builder.Op("Mul", {moments.centered, inverse}), node.inputs[1]});
  if (node.input(2) != nullptr) y = builder.Op("Add", {y, node.inputs[2]});
  return builder.Replace(node, {y});
}

// For float64 and very long axes.
bool LowerSoftmax(Builder& builder, Node& node) {
  if (!NeedsLowering(node)) return false;
  Value* x = node.inputs[0];
  Value* axes = builder.Int64s({node.attributes.Int("axis", -1)});
  Value* shifted = builder.Op("Sub", {x, builder.Op("ReduceMax", {x, axes})});
  Value* powers = builder.Op("Exp", {shifted});
  Value* sum = builder.Op("ReduceSum", {powers, axes});
  return builder.Replace(
      node, {node.op == "Softmax" ? builder.Op("Div", {powers, sum})
                                  : builder.Op("Sub", {shifted, builder.Op("Log", {sum})})});
}

}  // namespace

void AddMathLoweringRules(Rules& rules) {
  rules.insert(rules.end(), {{"BatchNormalization", LowerBatchNorm},
                             {"InstanceNormalization", LowerInstanceNorm},
                             {"GroupNormalization", LowerGroupNorm},
                             {"LayerNormalization", LowerRowNorm},
                             {"RMSNormalization", LowerRowNorm},
                             {"Softmax", LowerSoftmax},
                             {"LogSoftmax", LowerSoftmax}});
  AddShrinkingRules(rules);
}

}  // namespace nnmux
