#include <algorithm>

#include "graph/operator.h"
#include "graph/rewrite/neutral.h"

namespace nnmux {
namespace {

bool Bypass(Builder& builder, Node& node) { return builder.Replace(node, {node.inputs[0]}); }

bool KeepsShape(const Node& node) {
  return node.HasShapes() && node.output_shape() == node.input_shape(0);
}

// For operators that can only add or drop elements.
bool BypassIfShapeIsKept(Builder& builder, Node& node) {
  return KeepsShape(node) && Bypass(builder, node);
}

bool BypassIfOnlyInput(Builder& builder, Node& node) {
  return node.inputs.size() == 1 && Bypass(builder, node);
}

bool BypassCastToSameType(Builder& builder, Node& node) {
  return node.output()->type == node.inputs[0]->type && Bypass(builder, node);
}

bool BypassWholeSlice(Builder& builder, Node& node) {
  if (!KeepsShape(node)) return false;
  const Ints steps = node.constant(4) != nullptr ? node.constant(4)->ToInts() : Ints();
  return std::all_of(steps.begin(), steps.end(), [](int64_t step) { return step > 0; }) &&
         Bypass(builder, node);
}

bool BypassEmptyPad(Builder& builder, Node& node) {
  if (!node.HasShapes()) return false;
  const Ints pads = node.constant(1)->ToInts();
  return std::all_of(pads.begin(), pads.end(), [](int64_t pad) { return pad == 0; }) &&
         Bypass(builder, node);
}

// x * 1 and x / 1.
bool BypassUnitFactor(Builder& builder, Node& node) {
  return KeepsShape(node) && node.inputs[1]->ScalarConstant() == 1.0 && Bypass(builder, node);
}

bool MergeReshapes(Builder& builder, Node& node) {
  if (node.definition == nullptr || !node.definition->reshapes || !node.HasShapes()) return false;
  if (KeepsShape(node)) return Bypass(builder, node);
  const Node* earlier = node.inputs[0]->producer;
  if (earlier == nullptr || earlier->definition == nullptr || !earlier->definition->reshapes) {
    return false;
  }
  return builder.Replace(node, {builder.Reshape(earlier->inputs[0], node.output_shape())});
}

bool MergeTransposes(Builder& builder, Node& node) {
  const Ints permutation = node.attributes.IntList("perm");
  if (permutation.empty()) {
    if (!node.HasShapes()) return false;
    Ints reversed(node.inputs[0]->rank());
    std::generate(reversed.begin(), reversed.end(),
                  [axis = reversed.size()]() mutable { return --axis; });
    return builder.Replace(node, {builder.Transpose(node.inputs[0], reversed)});
  }
  const Node* earlier = node.inputs[0]->ProducerIf("Transpose");
  const bool merges =
      earlier != nullptr && earlier->attributes.IntList("perm").size() == permutation.size();
  if (!merges && !std::is_sorted(permutation.begin(), permutation.end())) return false;
  return builder.Replace(node, {builder.Transpose(node.inputs[0], permutation)});
}

bool InlineDecidedIf(Builder& builder, Node& node) {
  if (node.constant(0) == nullptr) return false;
  const std::optional<double> condition = node.inputs[0]->ScalarConstant();
  if (!condition) {
    builder.Fail(Invalid("the condition has shape ", ToString(node.input_shape(0)),
                         ", expected one element"));
    return false;
  }
  const auto branch = node.attributes.FindGraph(*condition != 0 ? "then_branch" : "else_branch");
  return builder.Replace(node,
                         builder.Inline(*branch, {node.inputs.begin() + 1, node.inputs.end()}));
}

}  // namespace

void AddSimplifyingRules(Rules& rules) {
  rules.insert(rules.end(), {{"Identity", Bypass},
                             {"Cast", BypassCastToSameType},
                             {"Concat", BypassIfOnlyInput},
                             {"Expand", BypassIfShapeIsKept},
                             {"Tile", BypassIfShapeIsKept},
                             {"Slice", BypassWholeSlice},
                             {"Pad", BypassEmptyPad},
                             {"Mul", BypassUnitFactor},
                             {"Div", BypassUnitFactor},
                             {"Transpose", MergeTransposes},
                             {"If", InlineDecidedIf},
                             {"", MergeReshapes}});
}

}  // namespace nnmux
