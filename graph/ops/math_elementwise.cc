// Operators whose output elements each depend on one element of each input.
#include <algorithm>
#include <optional>

#include "graph/ops/math.h"

namespace nnmux {
namespace {

using enum AttributeKind;
using AttributeSpecs = std::vector<Operator::AttributeSpec>;
using TypeRule = absl::Status (*)(Node&);

constexpr int kMany = Operator::Arity::kMany;

absl::Status SameIntegerTypes(Node& node) {
  const ElementType type = node.inputs[0]->type;
  if (IsInteger(type)) return SameTypes(node);
  return Invalid("input 0 is ", Name(type), ", expected integers");
}

absl::Status BoolTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 0, {ElementType::kBool}));
  return SameTypes(node);
}

template <TypeRule kInputs>
absl::Status ToBool(Node& node) {
  NNMUX_RETURN_IF_ERROR(kInputs(node));
  node.output()->type = ElementType::kBool;
  return absl::OkStatus();
}

absl::Status ExpectEither(const Node& node, std::string_view attribute, std::string_view usual,
                          std::string_view other) {
  const std::string_view value = node.attributes.String(attribute, usual);
  if (value == usual || value == other) return absl::OkStatus();
  return Invalid(attribute, " is ", Quoted(value), ", expected ", usual, " or ", other);
}

absl::Status GeluTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectEither(node, "approximate", "none", "tanh"));
  return SameFloatTypes(node);
}

absl::Status BitShiftTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectEither(node, "direction", "LEFT", "RIGHT"));
  return SameIntegerTypes(node);
}

absl::Status ModTypes(Node& node) {
  const int64_t fmod = node.attributes.Int("fmod");
  if (fmod != 0 && fmod != 1) return Invalid("fmod is ", fmod, ", expected 0 or 1");
  return SameNumberTypes(node);
}

absl::Status WhereTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 0, {ElementType::kBool}));
  node.output()->type = node.inputs[1]->type;
  return ExpectType(node, 2, {node.inputs[1]->type});
}

absl::Status CastTypes(Node& node) {
  const int64_t to = node.attributes.Int("to");
  const std::optional<ElementType> type = ElementTypeFromNumber(to);
  if (!type) return Invalid("to is ", to, ", expected the number of an element type");
  if (SizeOf(*type) == 0) return Unsupported("a cast to ", Name(*type), " is not supported");
  node.output()->type = *type;
  return absl::OkStatus();
}

absl::Status ClipShapes(Node& node) {
  for (const size_t index : {1, 2}) {
    // Rules take it that no input of an element-wise node has more axes than its output. Scalars
    // have none to reorder, so their bounds may be vectors.
    const Value* bound = node.input(index);
    if (bound != nullptr &&
        (bound->count() != 1 || bound->rank() > std::max(node.inputs[0]->rank(), 1))) {
      return Invalid(index == 1 ? "min" : "max", " has shape ", ToString(node.input_shape(index)),
                     ", expected a scalar");
    }
  }
  return ShapeOfFirstInput(node);
}

const Value& FusedResult(const Node& node) {
  return *node.attributes.FindGraph("body")->outputs()[0];
}

absl::Status FusedTypes(Node& node) {
  node.output()->type = FusedResult(node).type;
  return absl::OkStatus();
}

absl::Status FusedShapes(Node& node) {
  node.output()->shape = FusedResult(node).shape;
  return absl::OkStatus();
}

// Before opset 7, "axis" told where the second input's axes start among the first's.
void LowerOldBroadcast(Builder& builder, Draft& draft) {
  if (draft.attributes.Int("broadcast") != 0 && draft.attributes.Has("axis")) {
    draft.inputs[1] =
        AlignWithAxis(builder, draft.inputs[1], draft.inputs[0], draft.attributes.Int("axis"));
  }
  draft.attributes.Erase("broadcast");
  draft.attributes.Erase("axis");
}

// Gives the base and the exponent one type.
void LowerPow(Builder& builder, Draft& draft) {
  LowerOldBroadcast(builder, draft);
  const ElementType base = draft.inputs[0]->type;
  const ElementType exponent = draft.inputs[1]->type;
  if (base == exponent) return;
  const ElementType common = IsInteger(base) && IsInteger(exponent) ? ElementType::kInt64
                             : IsFloat(base) && SizeOf(base) <= 4   ? ElementType::kFloat32
                                                                    : ElementType::kFloat64;
  Value* power = builder.Op(
      "Pow", {CastTo(builder, draft.inputs[0], common), CastTo(builder, draft.inputs[1], common)});
  draft.results = {CastTo(builder, power, base)};
}

// Before opset 7, a vector of slopes had one for each channel.
void LowerPRelu(Builder& builder, Draft& draft) {
  Value*& slope = draft.inputs[1];
  if (draft.version < 7 && slope->shape && slope->rank() == 1 && slope->count() > 1 &&
      slope->shape != draft.inputs[0]->shape) {
    slope = AlignWithAxis(builder, slope, draft.inputs[0], 1);
  }
}

void LowerClip(Builder& builder, Draft& draft) {
  for (const size_t index : {1, 2}) {
    const std::string_view name = index == 1 ? "min" : "max";
    if (!draft.attributes.Has(name)) continue;
    if (!IsFloat(draft.inputs[0]->type)) {
      return builder.Fail(Invalid("attribute ", name, " needs an input of floats"));
    }
    draft.inputs.resize(std::max(draft.inputs.size(), index + 1));
    draft.inputs[index] = builder.Scalar(draft.inputs[0]->type, draft.attributes.Float(name));
    draft.attributes.Erase(name);
  }
  if (draft.inputs.size() == 1) draft.results = draft.inputs;
}

Value* Chain(Builder& builder, std::string_view op, const Values& inputs) {
  Value* result = inputs[0];
  for (size_t index = 1; index < inputs.size(); ++index) {
    result = builder.Op(op, {result, inputs[index]});
  }
  return result;
}

void LowerMinOrMax(Builder& builder, Draft& draft) {
  if (draft.inputs.size() != 2) draft.results = {Chain(builder, draft.op, draft.inputs)};
}

void LowerSum(Builder& builder, Draft& draft) {
  draft.results = {Chain(builder, "Add", draft.inputs)};
}

void LowerMean(Builder& builder, Draft& draft) {
  const ElementType type = draft.inputs[0]->type;
  if (!IsFloat(type)) return builder.Fail(Invalid("input 0 is ", Name(type), ", expected floats"));
  Value* count = builder.Scalar(type, static_cast<double>(draft.inputs.size()));
  draft.results = {builder.Op("Div", {Chain(builder, "Add", draft.inputs), count})};
}

bool IsFloat8(ElementType type) {
  return type >= ElementType::kFloat8E4M3Fn && type <= ElementType::kFloat8E5M2Fnuz;
}

// 8-bit floats are converted only to and from float32.
void LowerCast(Builder& builder, Draft& draft) {
  const ElementType from = draft.inputs[0]->type;
  const std::optional<ElementType> to = ElementTypeFromNumber(draft.attributes.Int("to"));
  if (to == from) {
    draft.results = draft.inputs;
  } else if (to && to != ElementType::kFloat32 && (IsFloat8(from) || IsFloat8(*to))) {
    draft.inputs[0] = CastTo(builder, draft.inputs[0], ElementType::kFloat32);
  }
}

void LowerCastLike(Builder& builder, Draft& draft) {
  draft.attributes.Set("to", static_cast<int64_t>(draft.inputs[1]->type));
  draft.results = {builder.Op("Cast", {draft.inputs[0]}, draft.attributes)};
}

void LowerGatedUnit(Builder& builder, Draft& draft) {
  const ElementType type = draft.inputs[0]->type;
  const ElementType wide = IsFloat(type) && SizeOf(type) < 4 ? ElementType::kFloat32 : type;
  Value* gate = builder.Op(draft.op == "SwiGLU" ? "Swish" : "Gelu",
                           {CastTo(builder, draft.inputs[0], wide)}, draft.attributes);
  Value* product = builder.Op("Mul", {gate, CastTo(builder, draft.inputs[1], wide)});
  draft.results = {CastTo(builder, product, type)};
}

// The result is good until `operators` grows again.
Operator& Define(std::vector<Operator>& operators, std::string_view name, Operator::Arity inputs,
                 TypeRule types, AttributeSpecs attributes = {}) {
  return operators.emplace_back(Operator{.name = name,
                                         .inputs = inputs,
                                         .attributes = std::move(attributes),
                                         .elementwise = true,
                                         .infer_types = types,
                                         .infer_shapes = BroadcastOfInputs});
}

void AddUnary(std::vector<Operator>& operators) {
  for (const char* name :
       {"Acos",     "Acosh",    "Asin",       "Asinh", "Atan",    "Atanh",     "Ceil",
        "Cos",      "Cosh",     "Exp",        "Expm1", "Floor",   "HardSwish", "Log",
        "Log1p",    "Mish",     "Reciprocal", "Round", "Sigmoid", "Sin",       "Sinh",
        "Softplus", "Softsign", "Sqrt",       "Tan",   "Tanh"}) {
    Define(operators, name, {1}, SameFloatTypes);
  }
  for (const char* name : {"Abs", "Erf", "Neg", "Relu", "Sign"}) {
    Define(operators, name, {1}, SameNumberTypes);
  }
  for (const char* name : {"Celu", "Elu", "LeakyRelu", "Swish", "ThresholdedRelu"}) {
    Define(operators, name, {1}, SameFloatTypes, {{"alpha", kFloat}});
  }
  Define(operators, "Gelu", {1}, GeluTypes, {{"approximate", kString}});
  Define(operators, "HardSigmoid", {1}, SameFloatTypes, {{"alpha", kFloat}, {"beta", kFloat}});
  Define(operators, "Selu", {1}, SameFloatTypes, {{"alpha", kFloat}, {"gamma", kFloat}}).since = 6;
  Define(operators, "Shrink", {1}, SameNumberTypes, {{"bias", kFloat}, {"lambd", kFloat}});
  Define(operators, "Not", {1}, BoolTypes);
  Define(operators, "BitwiseNot", {1}, SameIntegerTypes);
  Define(operators, "IsNaN", {1}, ToBool<SameFloatTypes>);
  Define(operators, "IsInf", {1}, ToBool<SameFloatTypes>,
         {{"detect_negative", kInt}, {"detect_positive", kInt}});

  Operator& clip =
      Define(operators, "Clip", {1, 3}, SameNumberTypes, {{"min", kFloat}, {"max", kFloat}});
  clip.lower = LowerClip;
  clip.infer_shapes = ClipShapes;

  Operator& cast =
      Define(operators, "Cast", {1}, CastTypes,
             {{"to", kInt, true},
              {"saturate", kInt},
              {"round_mode", kString},
              // Our own: the model did not ask for this rounding, so a reader may skip it.
              {"incidental", kInt}});
  cast.since = 6;
  cast.lower = LowerCast;
  Define(operators, "CastLike", {2}, nullptr, {{"saturate", kInt}, {"round_mode", kString}}).lower =
      LowerCastLike;
}

void AddBinary(std::vector<Operator>& operators) {
  const AttributeSpecs old_broadcast = {{"broadcast", kInt}, {"axis", kInt}};
  const auto with_old_broadcast = [&](std::initializer_list<const char*> names, TypeRule types) {
    for (const char* name : names) {
      Define(operators, name, {2}, types, old_broadcast).lower = LowerOldBroadcast;
    }
  };
  with_old_broadcast({"Add", "Sub", "Mul", "Div"}, SameNumberTypes);
  with_old_broadcast({"And", "Or", "Xor"}, BoolTypes);
  with_old_broadcast({"Equal"}, ToBool<SameTypes>);
  with_old_broadcast({"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}, ToBool<SameNumberTypes>);
  Define(operators, "Pow", {2}, SameNumberTypes, old_broadcast).lower = LowerPow;
  Define(operators, "Mod", {2}, ModTypes, {{"fmod", kInt}});
  for (const char* name : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) {
    Define(operators, name, {2}, SameIntegerTypes);
  }
  Define(operators, "BitShift", {2}, BitShiftTypes, {{"direction", kString, true}});
  Define(operators, "SwiGLU", {2}, nullptr, {{"alpha", kFloat}}).lower = LowerGatedUnit;
  Define(operators, "GeGLU", {2}, nullptr, {{"approximate", kString}}).lower = LowerGatedUnit;

  Operator& prelu = Define(operators, "PRelu", {2}, SameNumberTypes);
  prelu.lower = LowerPRelu;
  prelu.infer_shapes = BroadcastToFirstInput;
}

}  // namespace

void AddElementwiseOperators(std::vector<Operator>& operators) {
  AddUnary(operators);
  AddBinary(operators);
  Define(operators, "Where", {3}, WhereTypes);
  Define(operators, "Min", {1, kMany}, SameNumberTypes).lower = LowerMinOrMax;
  Define(operators, "Max", {1, kMany}, SameNumberTypes).lower = LowerMinOrMax;
  Define(operators, "Sum", {1, kMany}, nullptr).lower = LowerSum;
  Define(operators, "Mean", {1, kMany}, nullptr).lower = LowerMean;
  // Not flagged `elementwise`: the body is tied to the shapes that it was made for.
  operators.push_back({.name = kFusedElementwise,
                       .inputs = {1, kMany},
                       .attributes = {{"body", kGraph, true}},
                       .infer_types = FusedTypes,
                       .infer_shapes = FusedShapes});
}

}  // namespace nnmux
