// Each rule here turns Op(Transpose(x)) into Transpose(Op'(x)). A channels-last kernel's output
// Transpose thus travels until it meets the next one's input Transpose, and the two cancel.
#include <algorithm>

#include "backends/cpu/rules/rules.h"
#include "graph/operator.h"
#include "graph/ops/movement.h"

namespace nnmux {
namespace {

// The permutation of the Transpose that made `value`, or nothing.
Ints PermutationOf(const Value* value) {
  const Node* transpose = value->ProducerIf("Transpose");
  return transpose != nullptr ? transpose->attributes.IntList("perm") : Ints();
}

Value* Untransposed(const Value* value) { return value->producer->inputs[0]; }

// Whether the elements stay in their order, since only axes of extent 1 move.
bool MovesNothing(const Shape& shape, Ints permutation) {
  std::erase_if(permutation, [&](int64_t axis) { return shape[axis] == 1; });
  return std::is_sorted(permutation.begin(), permutation.end());
}

Shape WithRank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

// Whether transposing `value` adds no pass over memory, since it merges into what made the value.
bool TransposesForFree(const Value* value, const Ints& permutation) {
  if (value->constant || MovesNothing(WithRank(*value->shape, permutation.size()), permutation)) {
    return true;
  }
  while (value->producer != nullptr && value->producer->definition->reshapes) {
    value = value->producer->inputs[0];
  }
  const Node* maker = value->producer;
  return maker != nullptr &&
         (maker->op == "Transpose" || maker->op == "Slice" || maker->op == "Split" ||
          (maker->op == "Gather" && maker->inputs[1]->ScalarConstant()));
}

// The permutation to move past a node that takes all of `inputs` in one layout: that of the largest
// transposed input, unless more would have to be transposed than is saved.
Ints ChoosePermutation(const Values& inputs, size_t rank) {
  const Value* largest = nullptr;
  for (const Value* input : inputs) {
    if (input == nullptr || PermutationOf(input).size() != rank) continue;
    if (largest == nullptr || input->count() > largest->count()) largest = input;
  }
  if (largest == nullptr || rank == 0) return {};
  const Ints permutation = PermutationOf(largest);
  const Ints inverse = Inverse(permutation);
  int64_t saved = 0;
  int64_t majority = 0;
  for (const Value* input : inputs) {
    if (input == nullptr) continue;
    if (input->packed) return {};
    if (PermutationOf(input) == permutation) saved += input->count();
    if (!TransposesForFree(input, inverse)) saved -= input->count();
    if (input->constant || MovesNothing(WithRank(*input->shape, rank), inverse)) continue;
    majority += PermutationOf(input) == permutation ? input->count() : -input->count();
  }
  // The other inputs come out transposed the other way, and must not win the node back.
  if (majority < 0 || (majority == 0 && permutation <= inverse)) return {};
  return saved >= 0 ? permutation : Ints();
}

// Replaces `node` by `spec` on `inputs`, with each output transposed.
bool Rebuild(Builder& builder, Node& node, NodeSpec spec, Values inputs, const Ints& permutation) {
  Values results = builder.Add(std::move(spec), std::move(inputs), node.outputs.size());
  for (Value*& result : results) result = builder.Transpose(result, permutation);
  return builder.Replace(node, results);
}

Values UntransposeAll(Builder& builder, Values inputs, const Ints& permutation) {
  for (Value*& input : inputs) {
    if (input == nullptr || (input->count() == 1 && input->rank() < std::ssize(permutation)))
      continue;
    Value* full_rank = builder.Reshape(input, WithRank(*input->shape, permutation.size()));
    input = builder.Transpose(full_rank, Inverse(permutation));
  }
  return inputs;
}

Values WithFirstUntransposed(const Node& node) {
  Values inputs = node.inputs;
  inputs[0] = Untransposed(inputs[0]);
  return inputs;
}

int64_t MapAxis(int64_t axis, const Ints& permutation) {
  return permutation[axis < 0 ? axis + std::ssize(permutation) : axis];
}

NodeSpec WithMappedAxis(const Node& node, int64_t default_axis, const Ints& permutation) {
  NodeSpec spec = node;
  spec.attributes.Set("axis", MapAxis(node.attributes.Int("axis", default_axis), permutation));
  return spec;
}

// The axes of input `index`, or else the first `default_count`, as the untransposed tensor has
// them.
Ints MappedAxes(const Node& node, size_t index, size_t default_count, const Ints& permutation) {
  Ints axes = AllAxes(default_count);
  if (const Tensor* given = node.constant(index); given != nullptr && given->count() > 0)
    axes = given->ToInts();
  for (int64_t& axis : axes) axis = MapAxis(axis, permutation);
  return axes;
}

// What is left of `permutation` when `dropped`, axes of the untransposed tensor, are gone.
Ints WithoutAxes(const Ints& permutation, const Ints& dropped) {
  Ints rest;
  for (const int64_t axis : permutation) {
    if (std::find(dropped.begin(), dropped.end(), axis) != dropped.end()) continue;
    rest.push_back(std::count_if(permutation.begin(), permutation.end(), [&](int64_t other) {
      return other < axis && std::find(dropped.begin(), dropped.end(), other) == dropped.end();
    }));
  }
  return rest;
}

bool SinkThroughElementwise(Builder& builder, Node& node) {
  if (!node.definition->elementwise || !node.HasShapes()) return false;
  const Ints permutation = ChoosePermutation(node.inputs, node.output()->rank());
  // Transposing a small input is cheaper than transposing what it is broadcast to.
  const auto is_whole = [&](const Value* input) {
    return input != nullptr && PermutationOf(input) == permutation &&
           input->shape == node.output()->shape;
  };
  if (permutation.empty() || std::none_of(node.inputs.begin(), node.inputs.end(), is_whole))
    return false;
  return Rebuild(builder, node, node, UntransposeAll(builder, node.inputs, permutation),
                 permutation);
}

bool SinkThroughConcat(Builder& builder, Node& node) {
  if (!node.HasShapes()) return false;
  const Ints permutation = ChoosePermutation(node.inputs, node.output()->rank());
  return !permutation.empty() &&
         Rebuild(builder, node, WithMappedAxis(node, 0, permutation),
                 UntransposeAll(builder, node.inputs, permutation), permutation);
}

// Adapts a rule for a node whose first input alone has a layout.
template <bool (*kSink)(Builder&, Node&, const Ints&)>
bool IfTransposed(Builder& builder, Node& node) {
  const Ints permutation = PermutationOf(node.inputs[0]);
  return !permutation.empty() && node.HasShapes() && kSink(builder, node, permutation);
}

template <int kDefaultAxis>
bool SinkAlongAxis(Builder& builder, Node& node, const Ints& permutation) {
  return Rebuild(builder, node, WithMappedAxis(node, kDefaultAxis, permutation),
                 WithFirstUntransposed(node), permutation);
}

bool SinkThroughGather(Builder& builder, Node& node, const Ints& permutation) {
  return node.inputs[1]->rank() == 1 && SinkAlongAxis<0>(builder, node, permutation);
}

bool SinkThroughQuantization(Builder& builder, Node& node, const Ints& permutation) {
  if (node.attributes.Int("block_size") != 0) return false;
  if (node.inputs[1]->count() != 1) return SinkAlongAxis<1>(builder, node, permutation);
  return Rebuild(builder, node, node, WithFirstUntransposed(node), permutation);
}

// Slice and Pad: both have optional axes as input 3, and one or two numbers for each in input 1.
template <int kNumbersPerAxis>
bool SinkWithAxesInput(Builder& builder, Node& node, const Ints& permutation) {
  constexpr size_t kAxes = 3;
  const size_t axis_count = node.inputs[1]->count() / kNumbersPerAxis;
  const Ints axes = MappedAxes(node, kAxes, axis_count, permutation);
  Values inputs = WithFirstUntransposed(node);
  inputs.resize(std::max(inputs.size(), kAxes + 1));
  inputs[kAxes] =
      builder.Op("Cast", {builder.Int64s(axes)}, {{"to", static_cast<int64_t>(inputs[1]->type)}});
  return Rebuild(builder, node, node, std::move(inputs), permutation);
}

bool SinkThroughReduction(Builder& builder, Node& node, const Ints& permutation) {
  const bool has_axes = node.input(1) != nullptr && node.inputs[1]->count() > 0;
  if (!has_axes && node.attributes.Int("noop_with_empty_axes") != 0) return false;
  const Ints axes = MappedAxes(node, 1, permutation.size(), permutation);
  const bool keeps_axes = node.attributes.Int("keepdims", 1) != 0;
  return Rebuild(builder, node, node, {Untransposed(node.inputs[0]), builder.Int64s(axes)},
                 keeps_axes ? permutation : WithoutAxes(permutation, axes));
}

bool SinkThroughArgExtreme(Builder& builder, Node& node, const Ints& permutation) {
  const NodeSpec spec = WithMappedAxis(node, 0, permutation);
  const bool keeps_axis = node.attributes.Int("keepdims", 1) != 0;
  return Rebuild(
      builder, node, spec, WithFirstUntransposed(node),
      keeps_axis ? permutation : WithoutAxes(permutation, {spec.attributes.Int("axis")}));
}

Ints AxesLongerThanOne(const Shape& shape) {
  Ints axes;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

// A reshape that only adds or drops axes of extent 1, as exporters put around 1-D convolutions.
bool SinkThroughSqueezing(Builder& builder, Node& node, const Ints& permutation) {
  if (!node.definition->reshapes) return false;
  const Shape& shape = node.output_shape();
  const Ints from = AxesLongerThanOne(node.input_shape(0));
  const Ints to = AxesLongerThanOne(shape);
  if (Permuted(node.input_shape(0), from) != Permuted(shape, to)) return false;
  // The long axes keep their order in memory, and trade places only among themselves.
  const Ints stored = Permuted(permutation, from);
  Ints sunk = AllAxes(shape.size());
  for (size_t index = 0; index < to.size(); ++index) {
    const auto earlier = [&](int64_t axis) { return axis < stored[index]; };
    sunk[to[index]] = to[std::count_if(stored.begin(), stored.end(), earlier)];
  }
  Value* reshaped = builder.Reshape(Untransposed(node.inputs[0]), Permuted(shape, Inverse(sunk)));
  return builder.Replace(node, {builder.Transpose(reshaped, sunk)});
}

bool SinkThroughAnyReshape(Builder& builder, Node& node) {
  return node.definition->reshapes && IfTransposed<SinkThroughSqueezing>(builder, node);
}

// Moves an activation ahead of a reshape, to where the kernel before can absorb it.
bool HoistAboveReshape(Builder& builder, Node& node) {
  if (!node.definition->elementwise || !node.HasShapes() || node.outputs.size() != 1) return false;
  const Node* reshape = node.inputs[0]->producer;
  const auto is_scalar = [](const Value* input) {
    return input == nullptr || (input->constant && input->shape->empty());
  };
  if (reshape == nullptr || !reshape->definition->reshapes || !node.inputs[0]->HasOneUse() ||
      !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_scalar)) {
    return false;
  }
  Values inputs = node.inputs;
  inputs[0] = reshape->inputs[0];
  Value* result = builder.Add(node, std::move(inputs), 1)[0];
  return builder.Replace(node, {builder.Reshape(result, node.output_shape())});
}

}  // namespace

void AddLayoutRules(Rules& rules) {
  rules.insert(rules.end(), {{"QuantizeLinear", IfTransposed<SinkThroughQuantization>},
                             {"DequantizeLinear", IfTransposed<SinkThroughQuantization>},
                             {"", SinkThroughElementwise},
                             {"", SinkThroughAnyReshape},
                             {"", HoistAboveReshape},
                             {"Concat", SinkThroughConcat},
                             {"Split", IfTransposed<SinkAlongAxis<0>>},
                             {"Softmax", IfTransposed<SinkAlongAxis<-1>>},
                             {"LogSoftmax", IfTransposed<SinkAlongAxis<-1>>},
                             {"Gather", IfTransposed<SinkThroughGather>},
                             {"Slice", IfTransposed<SinkWithAxesInput<1>>},
                             {"Pad", IfTransposed<SinkWithAxesInput<2>>},
                             {"ArgMax", IfTransposed<SinkThroughArgExtreme>},
                             {"ArgMin", IfTransposed<SinkThroughArgExtreme>}});
  for (const Operator& op : AllOperators()) {
    if (op.name.starts_with("Reduce"))
      rules.push_back({op.name, IfTransposed<SinkThroughReduction>});
  }
}

}  // namespace nnmux
