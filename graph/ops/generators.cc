// Operators that make a pattern: ConstantOfShape, Range, EyeLike, OneHot and Trilu.
#include <cmath>

#include "graph/ops/math.h"
#include "graph/ops/movement.h"

namespace nnmux {
namespace {

using enum AttributeKind;

void LowerConstantOfShape(Builder& builder, Draft& draft) {
  const Tensor* given = draft.attributes.FindTensor("value");
  const Tensor value = given != nullptr ? *given : Tensor::Scalar(0.0F);
  if (value.count() != 1) {
    return builder.Fail(Invalid("value is ", ToString(value.shape()), ", expected one element"));
  }
  draft.results = {builder.Op("Expand", {builder.Constant(value.Reshaped({})), draft.inputs[0]})};
}

// Past any tensor's size, and exact as a double.
constexpr int64_t kTooLong = int64_t{1} << 50;

int64_t IntegerRangeLength(int64_t start, int64_t limit, int64_t delta) {
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  // Unsigned, since the differences may not fit in int64.
  const auto distance = [](int64_t a, int64_t b) {
    return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
  };
  return static_cast<int64_t>(
      std::min<uint64_t>((distance(start, limit) - 1) / distance(delta, 0) + 1, kTooLong));
}

absl::Status RangeTypes(Node& node) {
  using enum ElementType;
  NNMUX_RETURN_IF_ERROR(
      ExpectType(node, 0, {kFloat32, kFloat64, kFloat16, kBfloat16, kInt16, kInt32, kInt64}));
  return SameTypes(node);
}

absl::Status RangeShape(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectOneElement(node, 0, "start"));
  NNMUX_RETURN_IF_ERROR(ExpectOneElement(node, 1, "limit"));
  NNMUX_RETURN_IF_ERROR(ExpectOneElement(node, 2, "delta"));
  const auto real = [&](size_t index) { return node.constant(index)->DoubleAt(0); };
  const auto whole = [&](size_t index) { return node.constant(index)->ToInts()[0]; };
  const double length = std::ceil((real(1) - real(0)) / real(2));
  if (real(2) == 0 || std::isnan(length)) {
    return Invalid("start ", real(0), ", limit ", real(1), " and delta ", real(2),
                   " give no length, expected finite numbers and a delta other than 0");
  }
  node.output()->shape = Shape{IsInteger(node.output()->type)
                                   ? IntegerRangeLength(whole(0), whole(1), whole(2))
                                   : static_cast<int64_t>(std::clamp<double>(length, 0, kTooLong))};
  return absl::OkStatus();
}

absl::Status EyeLikeTypes(Node& node) {
  const int64_t number = node.attributes.Int("dtype", static_cast<int64_t>(node.inputs[0]->type));
  const std::optional<ElementType> type = ElementTypeFromNumber(number);
  if (!type || !(IsFloat(*type) || IsInteger(*type) || *type == ElementType::kBool)) {
    return Invalid("dtype is ", number, ", expected a float, integer or bool type");
  }
  node.output()->type = *type;
  return absl::OkStatus();
}

absl::Status EyeLikeShape(Node& node) {
  if (node.inputs[0]->rank() == 2) return ShapeOfFirstInput(node);
  return Invalid("the input is ", ToString(node.input_shape(0)), ", expected rank 2");
}

// The kernel takes int64 indices, and counts negative ones from the end if "wraps" is set.
void LowerOneHot(Builder& builder, Draft& draft) {
  if (draft.version < 11) draft.attributes.Set("wraps", 0);
  draft.inputs[0] = CastTo(builder, draft.inputs[0], ElementType::kInt64);
}

absl::Status OneHotTypes(Node& node) {
  node.output()->type = node.inputs[2]->type;
  return absl::OkStatus();
}

absl::Status OneHotShape(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectOneElement(node, 1, "depth"));
  const int64_t depth = node.constant(1)->ToInts()[0];
  if (depth < 1) return Invalid("depth is ", depth, ", expected 1 or more");
  if (node.inputs[2]->count() != 2) {
    return Invalid("values is ", ToString(node.input_shape(2)), ", expected [2]");
  }
  Shape shape = node.input_shape(0);
  NNMUX_ASSIGN_OR_RETURN(const int axis,
                         NormalizeAxis(node.attributes.Int("axis", -1), shape.size() + 1));
  shape.insert(shape.begin() + axis, depth);
  node.output()->shape = std::move(shape);
  return absl::OkStatus();
}

absl::Status TriluTypes(Node& node) {
  node.output()->type = node.inputs[0]->type;
  return ExpectType(node, 1, {ElementType::kInt64});
}

absl::Status TriluShape(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectOneElement(node, 1, "k"));
  if (node.inputs[0]->rank() >= 2) return ShapeOfFirstInput(node);
  return Invalid("the input is ", ToString(node.input_shape(0)), ", expected rank >= 2");
}

}  // namespace

void AddGeneratorOperators(std::vector<Operator>& operators) {
  operators.push_back({.name = "ConstantOfShape",
                       .attributes = {{"value", kTensor}},
                       .lower = LowerConstantOfShape});
  operators.push_back({.name = "Range",
                       .inputs = {3},
                       .attributes = {{"stash_type", kInt}},
                       .control_inputs = {0, 1, 2},
                       .infer_types = RangeTypes,
                       .infer_shapes = RangeShape});
  operators.push_back({.name = "EyeLike",
                       .attributes = {{"dtype", kInt}, {"k", kInt}},
                       .reads_only_shape = true,
                       .infer_types = EyeLikeTypes,
                       .infer_shapes = EyeLikeShape});
  operators.push_back({.name = "OneHot",
                       .inputs = {3},
                       .attributes = {{"axis", kInt}, {"wraps", kInt}},
                       .control_inputs = {1},
                       .lower = LowerOneHot,
                       .infer_types = OneHotTypes,
                       .infer_shapes = OneHotShape});
  operators.push_back({.name = "Trilu",
                       .inputs = {1, 2},
                       .attributes = {{"upper", kInt}},
                       .infer_types = TriluTypes,
                       .infer_shapes = TriluShape});
}

}  // namespace nnmux
