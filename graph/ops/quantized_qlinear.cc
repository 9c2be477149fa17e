// Operators that carry their scales and zero points as inputs. Each is lowered to DequantizeLinear,
// a float operator and QuantizeLinear, so that one set of rules folds every way of writing a
// quantised model.
#include "graph/builder.h"
#include "graph/ops/quantized.h"
#include "graph/ops/window.h"

namespace nnmux {
namespace {

using enum AttributeKind;

constexpr std::string_view kVendorPrefix = "com.microsoft::QLinear";

// Zero points in the middle of ONNX Runtime's input lists are optional, so an operator's arity
// cannot say which inputs must be there.
Value* Required(Builder& builder, const Draft& draft, size_t index) {
  if (draft.input(index) == nullptr) builder.Fail(Invalid("input ", index, " is missing"));
  return draft.input(index);
}

// The real value of input `first`, which is followed by its scale and zero point.
Value* Real(Builder& builder, const Draft& draft, size_t first, int64_t axis = 0) {
  return builder.Op("DequantizeLinear",
                    {Required(builder, draft, first), Required(builder, draft, first + 1),
                     draft.input(first + 2)},
                    {{"axis", axis}, {"output_dtype", static_cast<int64_t>(kTypeOf<float>)}});
}

// Makes `real` the result, quantised by input `scale` and the zero point after it.
void Finish(Builder& builder, Draft& draft, Value* real, size_t scale, int64_t axis = 0) {
  Attributes attributes{{"axis", axis}};
  if (draft.input(scale + 1) == nullptr) {
    attributes.Set("output_dtype", static_cast<int64_t>(draft.inputs[0]->type));
  }
  draft.results = {builder.Op("QuantizeLinear",
                              {real, Required(builder, draft, scale), draft.input(scale + 1)},
                              attributes)};
}

// An int32 bias has the product of the scales of inputs 0 and 3.
Value* RealBias(Builder& builder, const Draft& draft, Value* bias) {
  if (bias == nullptr) return nullptr;
  Value* scale = builder.Op("Mul", {draft.inputs[1], draft.inputs[4]});
  return builder.Op("DequantizeLinear", {bias, scale}, {{"axis", -1}});
}

void LowerConv(Builder& builder, Draft& draft) {
  Value* real = builder.Op(
      "Conv",
      {Real(builder, draft, 0), Real(builder, draft, 3), RealBias(builder, draft, draft.input(8))},
      draft.attributes);
  Finish(builder, draft, real, 6, 1);
}

// Vectors of scales belong to the rows of the first matrix and the columns of the second.
void LowerMatMul(Builder& builder, Draft& draft) {
  Value* real = builder.Op("MatMul", {Real(builder, draft, 0, -2), Real(builder, draft, 3, -1)});
  Finish(builder, draft, real, 6, -2);
}

void LowerGemm(Builder& builder, Draft& draft) {
  Attributes attributes = draft.attributes;
  attributes.Set("beta", attributes.Float("alpha", 1));
  Value* real = builder.Op(
      "Gemm",
      {Real(builder, draft, 0), Real(builder, draft, 3, attributes.Int("transB") != 0 ? 0 : 1),
       RealBias(builder, draft, draft.input(6))},
      attributes);
  draft.results = {real};
  if (draft.input(7) != nullptr) Finish(builder, draft, real, 7);
}

std::string FloatOperator(const Draft& draft) { return draft.op.substr(kVendorPrefix.size()); }

void LowerBinary(Builder& builder, Draft& draft) {
  Value* real =
      builder.Op(FloatOperator(draft), {Real(builder, draft, 0), Real(builder, draft, 3)});
  Finish(builder, draft, real, 6);
}

void LowerUnary(Builder& builder, Draft& draft) {
  NodeSpec spec{FloatOperator(draft), draft.attributes};
  if (spec.attributes.Int("channels_last") != 0) {
    return builder.Fail(Unsupported("attribute 'channels_last' is not supported, expected 0"));
  }
  spec.attributes.Erase("channels_last");
  if (spec.op == "Softmax") {
    // Its axis means what it does in that opset, but defaults to the last in all.
    spec.version = spec.attributes.Int("opset") < 13 ? 11 : kNewestOpset;
    spec.attributes = {{"axis", draft.attributes.Int("axis", -1)}};
  }
  Finish(builder, draft, builder.Add(std::move(spec), {Real(builder, draft, 0)}, 1)[0], 3);
}

void LowerConcat(Builder& builder, Draft& draft) {
  Values parts;
  for (size_t first = 2; first < draft.inputs.size(); first += 3) {
    parts.push_back(Real(builder, draft, first));
  }
  Finish(builder, draft, builder.Op("Concat", parts, draft.attributes), 0);
}

void LowerWhere(Builder& builder, Draft& draft) {
  Value* real =
      builder.Op("Where", {draft.inputs[0], Real(builder, draft, 1), Real(builder, draft, 4)});
  Finish(builder, draft, real, 7);
}

void LowerToDefaultDomain(Builder& builder, Draft& draft) {
  draft.results = {
      builder.Op(draft.op.substr(draft.op.rfind(':') + 1), draft.inputs, draft.attributes)};
}

}  // namespace

void AddQLinearOperators(std::vector<Operator>& operators) {
  const auto add = [&](std::string_view name, Operator::Arity inputs,
                       decltype(Operator::lower) lower,
                       std::vector<Operator::AttributeSpec> attributes = {}) {
    operators.push_back(
        {.name = name, .inputs = inputs, .attributes = std::move(attributes), .lower = lower});
  };
  add("QLinearConv", {8, 9}, LowerConv, WindowAttributes({{"group", kInt}}));
  add("QLinearMatMul", {8}, LowerMatMul);
  add("com.microsoft::QGemm", {6, 9}, LowerGemm,
      {{"alpha", kFloat}, {"transA", kInt}, {"transB", kInt}});
  add("com.microsoft::QLinearAdd", {2, 8}, LowerBinary);
  add("com.microsoft::QLinearMul", {2, 8}, LowerBinary);
  add("com.microsoft::QLinearSigmoid", {2, 5}, LowerUnary);
  add("com.microsoft::QLinearLeakyRelu", {2, 5}, LowerUnary, {{"alpha", kFloat}});
  add("com.microsoft::QLinearSoftmax", {2, 5}, LowerUnary, {{"axis", kInt}, {"opset", kInt, true}});
  add("com.microsoft::QLinearGlobalAveragePool", {2, 5}, LowerUnary, {{"channels_last", kInt}});
  add("com.microsoft::QLinearAveragePool", {2, 5}, LowerUnary,
      WindowAttributes(
          {{"ceil_mode", kInt}, {"channels_last", kInt}, {"count_include_pad", kInt}}));
  add("com.microsoft::QLinearConcat", {5, Operator::Arity::kMany}, LowerConcat,
      {{"axis", kInt, true}});
  add("com.microsoft::QLinearWhere", {9}, LowerWhere);
  add("com.microsoft::QuantizeLinear", {2, 3}, LowerToDefaultDomain, {{"axis", kInt}});
  add("com.microsoft::DequantizeLinear", {2, 3}, LowerToDefaultDomain, {{"axis", kInt}});
}

}  // namespace nnmux
