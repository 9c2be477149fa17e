// Operators that work along axes: reductions, running totals and softmax.
#include <limits>

#include "graph/ops/math.h"

namespace nnmux {
namespace {

using enum AttributeKind;

Shape ReducedShape(const Node& node, const std::vector<bool>& reduced) {
  const bool keep = node.attributes.Int("keepdims", 1) != 0;
  Shape shape;
  for (size_t axis = 0; axis < reduced.size(); ++axis) {
    if (!reduced[axis] || keep) shape.push_back(reduced[axis] ? 1 : node.input_shape(0)[axis]);
  }
  return shape;
}

absl::Status NumbersAlongAxes(Node& node) {
  const ElementType type = node.inputs[0]->type;
  if (!IsFloat(type) && !IsInteger(type)) {
    return Invalid("input 0 is ", Name(type), ", expected floats or integers");
  }
  node.output()->type = type;
  return ExpectType(node, 1, {ElementType::kInt64, ElementType::kInt32});
}

absl::Status ReduceShapes(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const std::vector<bool> reduced, ReducedAxes(node));
  node.output()->shape = ReducedShape(node, reduced);
  return absl::OkStatus();
}

void MoveAxesToInput(Builder& builder, Draft& draft) {
  if (!draft.attributes.Has("axes")) return;
  if (draft.inputs.size() > 1) return builder.Fail(Invalid("has axes as attribute and as input"));
  draft.inputs.push_back(builder.Int64s(draft.attributes.IntList("axes")));
  draft.attributes.Erase("axes");
}

// Another reduction with the draft's axes and attributes.
Value* ReduceLike(Builder& builder, const Draft& draft, std::string_view op, Value* input) {
  return builder.Op(op, {input, draft.input(1)}, draft.attributes);
}

void LowerMinOrMax(Builder& builder, Draft& draft) {
  MoveAxesToInput(builder, draft);
  if (draft.inputs[0]->type != ElementType::kBool) return;
  Value* bytes = CastTo(builder, draft.inputs[0], ElementType::kUint8);
  draft.results = {
      CastTo(builder, ReduceLike(builder, draft, draft.op, bytes), ElementType::kBool)};
}

// A kernel keeps its partial sums in the input's type, in which narrow integers would wrap.
void LowerMean(Builder& builder, Draft& draft) {
  MoveAxesToInput(builder, draft);
  const ElementType type = draft.inputs[0]->type;
  if (!IsInteger(type) || SizeOf(type) == sizeof(int64_t)) return;
  Value* wide = CastTo(builder, draft.inputs[0], ElementType::kInt64);
  draft.results = {CastTo(builder, ReduceLike(builder, draft, draft.op, wide), type)};
}

Value* LogSumExp(Builder& builder, const Draft& draft, Value* x) {
  // Shifting by the largest element keeps Exp in range; an infinite shift would give NaN.
  const double most = x->type == ElementType::kFloat64 ? std::numeric_limits<double>::max()
                                                       : std::numeric_limits<float>::max();
  Attributes keeping = draft.attributes;
  keeping.Set("keepdims", 1);
  Value* shift =
      builder.Op("Clip", {builder.Op("ReduceMax", {x, draft.input(1)}, keeping),
                          builder.Scalar(x->type, -most), builder.Scalar(x->type, most)});
  Value* powers = builder.Op("Exp", {builder.Op("Sub", {x, shift})});
  // Reducing the shift again only drops the axes that the result does not keep.
  return builder.Op("Add", {builder.Op("Log", {ReduceLike(builder, draft, "ReduceSum", powers)}),
                            ReduceLike(builder, draft, "ReduceMax", shift)});
}

// The reductions that are a sum between two element-wise functions.
void LowerToSum(Builder& builder, Draft& draft) {
  MoveAxesToInput(builder, draft);
  const ElementType type = draft.inputs[0]->type;
  if (draft.op == "ReduceL1") {
    draft.results = {ReduceLike(builder, draft, "ReduceSum", builder.Op("Abs", {draft.inputs[0]}))};
    return;
  }
  const bool narrow = IsFloat(type) && SizeOf(type) <= 4;
  Value* x =
      CastTo(builder, draft.inputs[0], narrow ? ElementType::kFloat32 : ElementType::kFloat64);
  if (!builder.ok()) return;
  Value* result = draft.op == "ReduceL2"
                      ? builder.Op("Sqrt", {ReduceLike(builder, draft, "ReduceSumSquare", x)})
                  : draft.op == "ReduceLogSum"
                      ? builder.Op("Log", {ReduceLike(builder, draft, "ReduceSum", x)})
                      : LogSumExp(builder, draft, x);
  draft.results = {CastTo(builder, result, type)};
}

absl::Status ArgTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(SameNumberTypes(node));
  node.output()->type = ElementType::kInt64;
  return absl::OkStatus();
}

absl::Status ArgShapes(Node& node) {
  const Shape& shape = node.input_shape(0);
  NNMUX_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(node.attributes.Int("axis"), shape.size()));
  std::vector<bool> reduced(shape.size());
  reduced[axis] = true;
  Shape result = ReducedShape(node, reduced);
  if (shape[axis] == 0 && ElementCount(result) > 0) {
    return Invalid("axis ", axis, " of shape ", ToString(shape), " has no element to pick");
  }
  node.output()->shape = std::move(result);
  return absl::OkStatus();
}

absl::Status KeepsShapeAlong(Node& node, int64_t axis) {
  NNMUX_RETURN_IF_ERROR(NormalizeAxis(axis, node.input_shape(0).size()).status());
  return ShapeOfFirstInput(node);
}

absl::Status CumulativeShapes(Node& node) {
  if (node.inputs[1]->count() != 1) {
    return Invalid("axis has shape ", ToString(node.input_shape(1)), ", expected a scalar");
  }
  return KeepsShapeAlong(node, node.constant(1)->ToInts()[0]);
}

template <int kDefaultAxis>
absl::Status AxisAttributeShapes(Node& node) {
  return KeepsShapeAlong(node, node.attributes.Int("axis", kDefaultAxis));
}

// Before opset 13, all the axes from "axis" on counted as one.
void LowerSoftmax(Builder& builder, Draft& draft) {
  if (draft.version >= 13) return;
  Value* x = draft.inputs[0];
  const int64_t axis = draft.attributes.Int("axis", 1);
  draft.attributes.Set("axis", axis);
  if (axis == -1 || (x->shape && axis == x->rank() - 1)) return;
  Value* rows = builder.Op(draft.op, {builder.Op("Flatten", {x}, {{"axis", axis}})});
  draft.results = {
      x->shape ? builder.Reshape(rows, *x->shape)
               : builder.Op("Reshape", {rows, builder.Op("Shape", {x})}, {{"allowzero", 1}})};
}

}  // namespace

absl::StatusOr<std::vector<bool>> ReducedAxes(const Node& node) {
  const size_t rank = node.input_shape(0).size();
  const Tensor* axes = node.constant(1);
  if (axes == nullptr || axes->count() == 0) {
    return std::vector<bool>(rank, node.attributes.Int("noop_with_empty_axes") == 0);
  }
  if (axes->count() > kMaxRank) {
    return Invalid("axes has ", axes->count(), " elements, expected at most ", rank);
  }
  std::vector<bool> reduced(rank);
  for (const int64_t listed : axes->ToInts()) {
    NNMUX_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(listed, rank));
    reduced[axis] = true;
  }
  return reduced;
}

void AddReductionOperators(std::vector<Operator>& operators) {
  const auto reductions = [&](std::initializer_list<const char*> names,
                              decltype(Operator::lower) lower) {
    for (const char* name : names) {
      operators.push_back(
          {.name = name,
           .inputs = {1, 2},
           .attributes = {{"axes", kInts}, {"keepdims", kInt}, {"noop_with_empty_axes", kInt}},
           .control_inputs = {1},
           .lower = lower,
           .infer_types = NumbersAlongAxes,
           .infer_shapes = ReduceShapes});
    }
  };
  reductions({"ReduceSum", "ReduceSumSquare", "ReduceProd"}, MoveAxesToInput);
  reductions({"ReduceMean"}, LowerMean);
  reductions({"ReduceMin", "ReduceMax"}, LowerMinOrMax);
  reductions({"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"}, LowerToSum);

  for (const char* name : {"ArgMax", "ArgMin"}) {
    operators.push_back(
        {.name = name,
         .attributes = {{"axis", kInt}, {"keepdims", kInt}, {"select_last_index", kInt}},
         .infer_types = ArgTypes,
         .infer_shapes = ArgShapes});
  }
  for (const char* name : {"CumSum", "CumProd"}) {
    operators.push_back({.name = name,
                         .inputs = {2},
                         .attributes = {{"exclusive", kInt}, {"reverse", kInt}},
                         .control_inputs = {1},
                         .infer_types = NumbersAlongAxes,
                         .infer_shapes = CumulativeShapes});
  }
  operators.push_back({.name = "LogCumSumExp",
                       .attributes = {{"axis", kInt}},
                       .infer_types = SameFloatTypes,
                       .infer_shapes = AxisAttributeShapes<0>});
  for (const char* name : {"Softmax", "LogSoftmax", "Hardmax"}) {
    operators.push_back({.name = name,
                         .attributes = {{"axis", kInt}},
                         .lower = LowerSoftmax,
                         .infer_types = SameFloatTypes,
                         .infer_shapes = AxisAttributeShapes<-1>});
  }
}

}  // namespace nnmux
