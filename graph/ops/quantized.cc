// Conversions between real and quantised tensors. In the graph the real side and the scale are
// always float32: other types are lowered to Casts.
#include "graph/ops/quantized.h"

#include "base/checked.h"
#include "graph/builder.h"
#include "graph/ops/families.h"
#include "graph/ops/math.h"

namespace nnmux {
namespace {

using enum ElementType;
constexpr AttributeKind kInt = AttributeKind::kInt;

absl::StatusOr<ElementType> OutputType(const Attributes& attributes, ElementType fallback) {
  const int64_t number = attributes.Int("output_dtype");
  if (number == 0) return fallback;
  if (const std::optional<ElementType> type = ElementTypeFromNumber(number)) return *type;
  return Invalid("attribute 'output_dtype' is ", number, ", expected an element type");
}

void LowerQuantize(Builder& builder, Draft& draft) {
  for (const size_t index : {0, 1}) {
    Value*& input = draft.inputs[index];
    if (IsFloat(input->type) || input->type == kInt32) input = CastTo(builder, input, kFloat32);
  }
}

absl::Status InferQuantizeTypes(Node& node) {
  const ElementType fallback = node.input(2) != nullptr ? node.inputs[2]->type : kUint8;
  NNMUX_ASSIGN_OR_RETURN(const ElementType type, OutputType(node.attributes, fallback));
  if (!IsInteger(type) || SizeOf(type) > 2) {
    return Unsupported("an output of ", Name(type), " is not supported, expected 8 or 16 bits");
  }
  node.output()->type = type;
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 0, {kFloat32}));
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 1, {kFloat32}));
  return ExpectType(node, 2, {type});
}

void LowerDequantize(Builder& builder, Draft& draft) {
  const ElementType scale_type = draft.inputs[1]->type;
  const absl::StatusOr<ElementType> type = OutputType(draft.attributes, scale_type);
  if (!type.ok()) return builder.Fail(type.status());
  if (!IsFloat(scale_type) || !IsFloat(*type)) {
    return builder.Fail(Unsupported("a scale of ", Name(scale_type), " with an output of ",
                                    Name(*type), " is not supported, expected floats"));
  }
  draft.attributes.Erase("output_dtype");
  draft.inputs[1] = CastTo(builder, draft.inputs[1], kFloat32);
  if (*type == kFloat32) return;
  Value* real = builder.Op("DequantizeLinear", draft.inputs, draft.attributes);
  draft.results = {CastTo(builder, real, *type)};
}

absl::Status InferDequantizeTypes(Node& node) {
  const ElementType type = node.inputs[0]->type;
  if (!IsInteger(type) && !IsFloat(type)) {
    return Unsupported("input 0 is ", Name(type), ", which is not supported");
  }
  node.output()->type = kFloat32;
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 0, {kInt8, kUint8, kInt16, kUint16, kInt32}));
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 1, {kFloat32}));
  return ExpectType(node, 2, {type});
}

absl::Status InferConversionShape(Node& node) {
  NNMUX_RETURN_IF_ERROR(ResolveScaleLayout(node).status());
  return ShapeOfFirstInput(node);
}

// The kernel writes all three outputs.
void LowerDynamicQuantize(Builder& builder, Draft& draft) {
  if (draft.output_count < 3) draft.results = builder.Add(draft, draft.inputs, 3);
}

absl::Status InferDynamicQuantizeTypes(Node& node) {
  node.outputs[0]->type = node.outputs[2]->type = kUint8;
  node.outputs[1]->type = kFloat32;
  return ExpectType(node, 0, {kFloat32});
}

absl::Status InferDynamicQuantizeShapes(Node& node) {
  node.outputs[0]->shape = node.input_shape(0);
  node.outputs[1]->shape = node.outputs[2]->shape = Shape{};
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ScaleLayout> ResolveScaleLayout(const Node& node) {
  const Shape& input = node.input_shape(0);
  const Shape& scale = node.input_shape(1);
  const bool single = ElementCount(scale) == 1;
  if (const Value* zero_point = node.input(2); zero_point != nullptr &&
                                               zero_point->shape != scale &&
                                               !(single && zero_point->count() == 1)) {
    return Invalid("the zero point has shape ", ToString(*zero_point->shape),
                   ", expected the scale's ", ToString(scale));
  }
  const int64_t block = node.attributes.Int("block_size");
  if (block < 0) return Invalid("attribute 'block_size' is ", block, ", expected 0 or more");
  if (single) return ScaleLayout{};

  NNMUX_ASSIGN_OR_RETURN(const int axis,
                         NormalizeAxis(node.attributes.Int("axis", 1), input.size()));
  Shape expected = {input[axis]};
  if (block > 0) {
    expected = input;
    expected[axis] = DivideRoundingUp(input[axis], block);
  }
  if (scale != expected) {
    return Invalid("the scale has shape ", ToString(scale), ", expected ", ToString(expected),
                   " for axis ", axis, " of ", ToString(input));
  }
  return ScaleLayout{block > 0 ? ScaleLayout::Kind::kBlocked : ScaleLayout::Kind::kPerAxis,
                     input[axis], ElementCount(std::span(input).subspan(axis + 1)),
                     std::max<int64_t>(block, 1)};
}

void AddQuantizedOperators(std::vector<Operator>& operators) {
  operators.push_back({.name = "QuantizeLinear",
                       .since = 10,
                       .inputs = {2, 3},
                       .attributes = {{"axis", kInt},
                                      {"block_size", kInt},
                                      {"output_dtype", kInt},
                                      {"precision", kInt},
                                      {"saturate", kInt}},
                       .lower = LowerQuantize,
                       .infer_types = InferQuantizeTypes,
                       .infer_shapes = InferConversionShape});
  operators.push_back({.name = "DequantizeLinear",
                       .since = 10,
                       .inputs = {2, 3},
                       .attributes = {{"axis", kInt}, {"block_size", kInt}, {"output_dtype", kInt}},
                       .keeps_constants_narrow = true,
                       .lower = LowerDequantize,
                       .infer_types = InferDequantizeTypes,
                       .infer_shapes = InferConversionShape});
  // The same, for constants that no rule wants narrow any more.
  operators.push_back({.name = "nnmux::DequantizeConstant",
                       .inputs = {2, 3},
                       .attributes = {{"axis", kInt}, {"block_size", kInt}},
                       .infer_types = InferDequantizeTypes,
                       .infer_shapes = InferConversionShape});
  operators.push_back({.name = "DynamicQuantizeLinear",
                       .since = 11,
                       .outputs = {1, 3},
                       .lower = LowerDynamicQuantize,
                       .infer_types = InferDynamicQuantizeTypes,
                       .infer_shapes = InferDynamicQuantizeShapes});
  AddFoldedQuantizedOperators(operators);
  AddIntegerProductOperators(operators);
  AddQLinearOperators(operators);
}

}  // namespace nnmux
