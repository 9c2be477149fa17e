// Normalisations. Those that stay in the graph have one output, and inputs of one type.
#include "graph/ops/math.h"

namespace nnmux {
namespace {

using enum AttributeKind;

// Fails unless every input is a float.
bool ExpectFloats(Builder& builder, const Draft& draft) {
  for (size_t index = 0; index < draft.inputs.size(); ++index) {
    const Value* input = draft.inputs[index];
    if (input != nullptr && !IsFloat(input->type)) {
      builder.Fail(Invalid("input ", index, " is ", Name(input->type), ", expected floats"));
    }
  }
  return builder.ok();
}

// Statistics of 16-bit floats are taken in float32.
Value* Widened(Builder& builder, Value* x) {
  return SizeOf(x->type) < 4 ? CastTo(builder, x, ElementType::kFloat32) : x;
}

absl::Status ExpectChannels(const Node& node) {
  if (node.inputs[0]->rank() >= 2) return absl::OkStatus();
  return Invalid("input 0 has shape ", ToString(node.input_shape(0)), ", expected [N,C,...]");
}

absl::Status ExpectVectors(Node& node, int64_t length) {
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    if (node.input_shape(index) != Shape{length}) {
      return Invalid("input ", index, " has shape ", ToString(node.input_shape(index)),
                     ", expected [", length, "]");
    }
  }
  return ShapeOfFirstInput(node);
}

absl::Status PerChannelShapes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectChannels(node));
  return ExpectVectors(node, node.input_shape(0)[1]);
}

absl::Status BatchNormShapes(Node& node) {
  return node.inputs[0]->rank() == 1 ? ExpectVectors(node, 1) : PerChannelShapes(node);
}

// Normalises with the batch's own statistics, and updates the running ones.
void LowerTrainingBatchNorm(Builder& builder, Draft& draft) {
  Value* x = Widened(builder, draft.inputs[0]);
  Value* axes = builder.Op("Concat", {builder.Int64s({0}), AxesFrom(builder, x, 2)}, {{"axis", 0}});
  const Moments moments = MomentsOf(builder, x, axes);
  const auto flat = [&](Value* v) { return builder.Op("Reshape", {v, builder.Int64s({-1})}); };
  const Values batch = {flat(moments.mean), flat(moments.variance)};
  Value* y =
      builder.Op("BatchNormalization", {x, draft.inputs[1], draft.inputs[2], batch[0], batch[1]},
                 {{"epsilon", draft.attributes.Float("epsilon", kDefaultEpsilon)}});
  if (!builder.ok()) return;
  draft.results = {CastTo(builder, y, draft.inputs[0]->type)};
  const double momentum = draft.attributes.Float("momentum", 0.9f);
  const auto times = [&](Value* v, double factor) {
    return builder.Op("Mul", {CastTo(builder, v, x->type), builder.Scalar(x->type, factor)});
  };
  for (const size_t index : {0, 1}) {
    Value* running = draft.inputs[3 + index];
    Value* sum = builder.Op("Add", {times(running, momentum), times(batch[index], 1 - momentum)});
    draft.results.push_back(CastTo(builder, sum, running->type));
  }
}

void LowerBatchNorm(Builder& builder, Draft& draft) {
  if (!ExpectFloats(builder, draft)) return;
  if (draft.attributes.Int("spatial", 1) == 0) {
    return builder.Fail(Unsupported("spatial is 0, expected 1"));
  }
  const bool training = draft.version >= 14  ? draft.attributes.Int("training_mode") != 0
                        : draft.version >= 7 ? draft.output_count > 1
                                             : draft.attributes.Int("is_test") == 0;
  if (training) return LowerTrainingBatchNorm(builder, draft);
  if (draft.output_count > 1) {
    return builder.Fail(Invalid("has ", draft.output_count, " outputs, expected 1 for inference"));
  }
  for (Value*& input : draft.inputs) input = CastTo(builder, input, draft.inputs[0]->type);
  draft.attributes = {{"epsilon", draft.attributes.Float("epsilon", kDefaultEpsilon)}};
}

absl::Status LayerNormShapes(Node& node) {
  NNMUX_RETURN_IF_ERROR(
      NormalizeAxis(node.attributes.Int("axis", -1), node.input_shape(0).size()).status());
  return BroadcastToFirstInput(node);
}

// The optional statistics become nodes of their own, which go if nothing uses them.
void LowerLayerNorm(Builder& builder, Draft& draft) {
  if (draft.output_count == 1 || !ExpectFloats(builder, draft)) return;
  Value* y = builder.Op(draft.op, draft.inputs, draft.attributes);
  Value* x = Widened(builder, draft.inputs[0]);
  const Moments moments =
      MomentsOf(builder, x, AxesFrom(builder, x, draft.attributes.Int("axis", -1)));
  const Attributes stash = {{"to", draft.attributes.Int("stash_type", 1)}};
  Value* inverse = InverseDeviation(builder, moments.variance, draft.attributes);
  draft.results = {y, builder.Op("Cast", {moments.mean}, stash),
                   builder.Op("Cast", {inverse}, stash)};
}

// The output has the scale's type.
void LowerRmsNorm(Builder& builder, Draft& draft) {
  const ElementType type = draft.inputs[1]->type;
  if (draft.inputs[0]->type == type || !ExpectFloats(builder, draft)) return;
  Value* x = Widened(builder, draft.inputs[0]);
  Value* y = builder.Op(draft.op, {x, CastTo(builder, draft.inputs[1], x->type)}, draft.attributes);
  draft.results = {CastTo(builder, y, type)};
}

// Opset 18 had one scale and one bias for each group, not for each channel.
void LowerGroupNorm(Builder& builder, Draft& draft) {
  if (draft.version >= 21) return;
  Value* groups = builder.Int64s({draft.attributes.Int("num_groups")});
  Value* channels = builder.Op("Shape", {draft.inputs[0]}, {{"start", 1}, {"end", 2}});
  Value* table =
      builder.Op("Concat", {groups, builder.Op("Div", {channels, groups})}, {{"axis", 0}});
  for (const size_t index : {1, 2}) {
    Value* column = builder.Op("Unsqueeze", {draft.inputs[index], builder.Int64s({1})});
    draft.inputs[index] =
        builder.Op("Reshape", {builder.Op("Expand", {column, table}), builder.Int64s({-1})});
  }
}

absl::Status GroupNormShapes(Node& node) {
  NNMUX_RETURN_IF_ERROR(PerChannelShapes(node));
  const int64_t groups = node.attributes.Int("num_groups");
  const int64_t channels = node.input_shape(0)[1];
  if (groups > 0 && channels % groups == 0) return absl::OkStatus();
  return Invalid("num_groups is ", groups, ", expected a divisor of the ", channels, " channels");
}

void LowerLpNorm(Builder& builder, Draft& draft) {
  const int64_t p = draft.attributes.Int("p", 2);
  if (p != 1 && p != 2) return builder.Fail(Invalid("p is ", p, ", expected 1 or 2"));
  if (!ExpectFloats(builder, draft)) return;
  Value* x = Widened(builder, draft.inputs[0]);
  Value* zero = builder.Scalar(x->type, 0);
  Value* one = builder.Scalar(x->type, 1);
  Value* norm = builder.Op(p == 1 ? "ReduceL1" : "ReduceL2",
                           {x, builder.Int64s({draft.attributes.Int("axis", -1)})});
  Value* divisor = builder.Op("Where", {builder.Op("Equal", {norm, zero}), one, norm});
  draft.results = {CastTo(builder, builder.Op("Div", {x, divisor}), draft.inputs[0]->type)};
}

void LowerMeanVarianceNorm(Builder& builder, Draft& draft) {
  if (!ExpectFloats(builder, draft)) return;
  Value* x = Widened(builder, draft.inputs[0]);
  Value* epsilon = builder.Scalar(x->type, draft.attributes.Float("epsilon", 1e-9f));
  const Moments moments =
      MomentsOf(builder, x, builder.Int64s(draft.attributes.IntList("axes", {0, 2, 3})));
  Value* deviation = builder.Op("Add", {builder.Op("Sqrt", {moments.variance}), epsilon});
  draft.results = {
      CastTo(builder, builder.Op("Div", {moments.centered, deviation}), draft.inputs[0]->type)};
}

absl::Status LrnTypes(Node& node) {
  const int64_t size = node.attributes.Int("size");
  return size > 0 ? SameFloatTypes(node) : Invalid("size is ", size, ", expected at least 1");
}

absl::Status LrnShapes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectChannels(node));
  return ShapeOfFirstInput(node);
}

}  // namespace

void AddNormalizationOperators(std::vector<Operator>& operators) {
  operators.push_back({.name = "BatchNormalization",
                       .since = 6,
                       .inputs = {5},
                       .outputs = {1, 5},
                       .attributes = {{"epsilon", kFloat},
                                      {"momentum", kFloat},
                                      {"is_test", kInt},
                                      {"spatial", kInt},
                                      {"training_mode", kInt}},
                       .lower = LowerBatchNorm,
                       .infer_types = SameFloatTypes,
                       .infer_shapes = BatchNormShapes});
  operators.push_back({.name = "LayerNormalization",
                       .inputs = {2, 3},
                       .outputs = {1, 3},
                       .attributes = {{"axis", kInt}, {"epsilon", kFloat}, {"stash_type", kInt}},
                       .lower = LowerLayerNorm,
                       .infer_types = SameFloatTypes,
                       .infer_shapes = LayerNormShapes});
  operators.push_back({.name = "RMSNormalization",
                       .inputs = {2},
                       .attributes = {{"axis", kInt}, {"epsilon", kFloat}, {"stash_type", kInt}},
                       .lower = LowerRmsNorm,
                       .infer_types = SameFloatTypes,
                       .infer_shapes = LayerNormShapes});
  operators.push_back({.name = "InstanceNormalization",
                       .inputs = {3},
                       .attributes = {{"epsilon", kFloat}},
                       .infer_types = SameFloatTypes,
                       .infer_shapes = PerChannelShapes});
  operators.push_back(
      {.name = "GroupNormalization",
       .inputs = {3},
       .attributes = {{"epsilon", kFloat}, {"num_groups", kInt, true}, {"stash_type", kInt}},
       .lower = LowerGroupNorm,
       .infer_types = SameFloatTypes,
       .infer_shapes = GroupNormShapes});
  operators.push_back({.name = "LpNormalization",
                       .attributes = {{"axis", kInt}, {"p", kInt}},
                       .lower = LowerLpNorm});
  operators.push_back({.name = "MeanVarianceNormalization",
                       .attributes = {{"axes", kInts}, {"epsilon", kFloat}},
                       .lower = LowerMeanVarianceNorm});
  operators.push_back(
      {.name = "LRN",
       .attributes = {{"alpha", kFloat}, {"beta", kFloat}, {"bias", kFloat}, {"size", kInt, true}},
       .infer_types = LrnTypes,
       .infer_shapes = LrnShapes});
}

}  // namespace nnmux
