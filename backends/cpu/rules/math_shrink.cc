// Rules that spare element-wise nodes a pass over a large tensor.
#include <algorithm>

#include "backends/cpu/rules/math.h"
#include "graph/ops/math.h"

namespace nnmux {
namespace {

// Below this many elements for each result, a second reduction costs more than it saves.
constexpr int64_t kLeastShrinking = 8;

// Whether the function falls to one minimum and then rises, and is slower than a reduction.
bool IsCostlyValley(const Node& node) {
  return node.op == "Gelu" || node.op == "Mish" ||
         (node.op == "Swish" && node.attributes.Float("alpha", 1) > 0);
}

// Whether `node` adds to input 0 a constant that is the same for all that `reduce` joins.
bool AddsOneBiasPerResult(const Node& node, const Node& reduce) {
  if (node.op != "Add" || node.constant(1) == nullptr || !node.output()->HasOneUse() ||
      node.inputs[0]->shape != node.output()->shape || reduce.attributes.Int("keepdims", 1) == 0) {
    return false;
  }
  const absl::StatusOr<Shape> both = Broadcast(reduce.output_shape(), node.input_shape(1));
  return both.ok() && *both == reduce.output_shape();
}

// Such a function is largest at the smallest or the largest of its arguments, so a global max pool
// needs it only there.
bool ActivateAfterMaximum(Builder& builder, Node& node) {
  const Node* activation = node.inputs[0]->producer;
  if (activation == nullptr || !IsCostlyValley(*activation) || !node.HasShapes() ||
      !node.inputs[0]->HasOneUse() ||
      node.inputs[0]->count() <= kLeastShrinking * node.output()->count()) {
    return false;
  }
  Value* x = activation->inputs[0];
  const Node* bias =
      x->producer != nullptr && AddsOneBiasPerResult(*x->producer, node) ? x->producer : nullptr;
  const auto at_extreme = [&](std::string_view op) {
    Value* extreme =
        builder.Op(op, {bias != nullptr ? bias->inputs[0] : x, node.input(1)}, node.attributes);
    if (bias != nullptr) extreme = builder.Op("Add", {extreme, bias->inputs[1]});
    return builder.Add(*activation, {extreme}, 1)[0];
  };
  return builder.Replace(node,
                         {builder.Op("Max", {at_extreme("ReduceMax"), at_extreme("ReduceMin")})});
}

// A function of the rows gathered from a small constant table is applied to the table instead.
bool ApplyToTable(Builder& builder, Node& node) {
  const Node* gather =
      node.definition->elementwise ? node.inputs[0]->ProducerIf("Gather") : nullptr;
  if (gather == nullptr || node.outputs.size() != 1 || !node.HasShapes() ||
      !node.inputs[0]->HasOneUse() || node.inputs[0]->shape != node.output()->shape ||
      gather->attributes.Int("axis") != 0) {
    return false;
  }
  Value* table = gather->inputs[0];
  // An integer row that is never picked could fail a division.
  if (!table->constant || !IsFloat(table->type) || table->count() >= node.output()->count()) {
    return false;
  }
  const auto row_shape = [&](const Value& value) {
    return Shape(value.shape->end() - std::min(value.rank(), table->rank() - 1),
                 value.shape->end());
  };
  const auto is_one_row = [&](const Value* input) {
    return input == nullptr ||
           (input->constant && ElementCount(row_shape(*input)) == input->count());
  };
  if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_one_row)) return false;
  Values inputs = node.inputs;
  inputs[0] = table;
  for (Value*& input : std::span(inputs).subspan(1)) {
    if (input != nullptr) input = builder.Reshape(input, row_shape(*input));
  }
  Value* applied = builder.Add(node, std::move(inputs), 1)[0];
  return builder.Replace(node, builder.Add(*gather, {applied, gather->inputs[1]}, 1));
}

// The sum or mean of x * x needs no tensor of squares.
bool SquareWhileReducing(Builder& builder, Node& node) {
  const Node* square = node.inputs[0]->ProducerIf("Mul");
  const ElementType type = node.output()->type;
  if (square == nullptr || square->inputs[0] != square->inputs[1] || !node.HasShapes() ||
      !IsFloat(type) || node.inputs[0]->count() == 0) {
    return false;
  }
  Value* result =
      builder.Op("ReduceSumSquare", {square->inputs[0], node.input(1)}, node.attributes);
  if (node.op == "ReduceMean") {
    const int64_t count = node.inputs[0]->count() / node.output()->count();
    result = builder.Op("Div", {result, builder.Scalar(type, static_cast<double>(count))});
  }
  return builder.Replace(node, {result});
}

}  // namespace

void AddShrinkingRules(Rules& rules) {
  rules.insert(rules.end(), {{"ReduceMax", ActivateAfterMaximum},
                             {"ReduceSum", SquareWhileReducing},
                             {"ReduceMean", SquareWhileReducing},
                             {"", ApplyToTable}});
}

}  // namespace nnmux
