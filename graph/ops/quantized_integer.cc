// ConvInteger and MatMulInteger. With constant weights they become nnmux's quantised products.
#include "graph/ops/math.h"
#include "graph/ops/quantized.h"
#include "graph/ops/quantized_folded.h"

namespace nnmux {
namespace {

using enum ElementType;

absl::Status CheckTypes(const Values& inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Value* input = inputs[index];
    if (input != nullptr && (!Is8Bit(input->type) || input->type != inputs[index % 2]->type)) {
      return Invalid("input ", index, " is ", Name(input->type), ", expected ",
                     index < 2 ? "int8 or uint8" : Name(inputs[index - 2]->type));
    }
  }
  return absl::OkStatus();
}

// Sets the draft's result to the product `op`, unless the weights or zero points do not suit one.
void LowerToProduct(Builder& builder, Draft& draft, std::string_view op, size_t channel_axis) {
  Value* levels = draft.inputs[1];
  Value* zero_point = draft.input(2);
  if (!builder.ok() || !SuitsQuantizedProduct(*levels, channel_axis) ||
      (zero_point != nullptr && zero_point->shape && zero_point->count() != 1)) {
    return;
  }
  const int64_t channels = (*levels->shape)[channel_axis];
  const std::vector<float> zero_points = ConstantPerChannel(draft.input(3), channels);
  if (zero_points.empty() || (draft.input(3) != nullptr && draft.inputs[3]->rank() > 1)) return;
  const ProductWeights weights{levels,
                               channel_axis,
                               std::vector<float>(channels, 1),
                               {zero_points.begin(), zero_points.end()},
                               std::vector<float>(channels)};
  Values inputs = weights.Inputs(builder, draft.inputs[0]);
  inputs.push_back(zero_point);
  const QuantizedForm form{.inputs = {{draft.inputs[0]->type}}, .output = {kInt32}};
  draft.results = {builder.Op(op, inputs, form.With(draft.attributes))};
}

void LowerConvInteger(Builder& builder, Draft& draft) {
  builder.Fail(CheckTypes(draft.inputs));
  const Value& weights = *draft.inputs[1];
  if (weights.constant && (weights.rank() == 3 || weights.rank() == 4)) {
    LowerToProduct(builder, draft, kQuantizedConv, 0);
  }
}

absl::Status InferConvIntegerTypes(Node& node) {
  node.output()->type = kInt32;
  return absl::OkStatus();
}

absl::Status InferConvIntegerShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(
      const ConvGeometry conv,
      ResolveConv(node.attributes, node.input_shape(0), node.input_shape(1), ChannelOrder::kFirst));
  for (const size_t index : {2, 3}) {
    if (node.input(index) == nullptr || node.inputs[index]->count() == 1) continue;
    NNMUX_RETURN_IF_ERROR(ExpectPerChannel(node, index, index == 2 ? 1 : conv.output_channels));
  }
  node.output()->shape = conv.OutputShape(ChannelOrder::kFirst);
  return absl::OkStatus();
}

// Input `index` less its zero point, in int32.
Value* Centered(Builder& builder, const Draft& draft, size_t index) {
  Value* levels = CastTo(builder, draft.inputs[index], kInt32);
  Value* zero_point = draft.input(index + 2);
  if (zero_point == nullptr) return levels;
  // A vector for the first matrix runs down its rows, which broadcasting would not do. One whose
  // shape is not yet known must therefore turn out to be a single element.
  if (index == 0 && (!zero_point->shape || zero_point->count() == 1)) {
    zero_point = builder.Reshape(zero_point, {});
  } else if (index == 0 && zero_point->rank() == 1) {
    zero_point = builder.Reshape(zero_point, {zero_point->count(), 1});
  }
  return builder.Op("Sub", {levels, CastTo(builder, zero_point, kInt32)});
}

void LowerMatMulInteger(Builder& builder, Draft& draft) {
  builder.Fail(CheckTypes(draft.inputs));
  if (const Value& weights = *draft.inputs[1]; weights.constant && weights.rank() == 2) {
    LowerToProduct(builder, draft, kQuantizedMatMul, 1);
  }
  if (!draft.results.empty()) return;
  draft.results = {
      builder.Op("MatMul", {Centered(builder, draft, 0), Centered(builder, draft, 1)})};
}

}  // namespace

void AddIntegerProductOperators(std::vector<Operator>& operators) {
  operators.push_back({.name = "ConvInteger",
                       .since = 10,
                       .inputs = {2, 4},
                       .attributes = WindowAttributes({{"group", AttributeKind::kInt}}),
                       .lower = LowerConvInteger,
                       .infer_types = InferConvIntegerTypes,
                       .infer_shapes = InferConvIntegerShape});
  operators.push_back(
      {.name = "MatMulInteger", .since = 10, .inputs = {2, 4}, .lower = LowerMatMulInteger});
}

}  // namespace nnmux
