// Operators that read or write the elements that a tensor of indices names. The kernels check the
// indices' values.
#include "graph/ops/choice.h"
#include "graph/ops/math.h"
#include "graph/ops/movement.h"
#include "graph/ops/strided_copy.h"

namespace nnmux {
namespace {

using enum AttributeKind;

absl::Status GatherShape(Node& node) {
  Shape shape = node.input_shape(0);
  const Shape& indices = node.input_shape(1);
  NNMUX_ASSIGN_OR_RETURN(const int axis, AxisOf(node));
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.end());
  node.output()->shape = std::move(shape);
  return absl::OkStatus();
}

absl::Status CheckElementIndices(const Node& node) {
  const Shape& data = node.input_shape(0);
  const Shape& indices = node.input_shape(1);
  NNMUX_ASSIGN_OR_RETURN(const size_t indexed, AxisOf(node));
  bool fits = indices.size() == data.size();
  for (size_t axis = 0; fits && axis < data.size(); ++axis) {
    fits = axis == indexed || indices[axis] <= data[axis];
  }
  if (fits) return absl::OkStatus();
  return Invalid("indices is ", ToString(indices), ", expected it to fit in ", ToString(data),
                 " on all axes but ", indexed);
}

absl::Status GatherElementsShape(Node& node) {
  NNMUX_RETURN_IF_ERROR(CheckElementIndices(node));
  node.output()->shape = node.input_shape(1);
  return absl::OkStatus();
}

// The shape of all that the index tuples of GatherND or ScatterND select.
absl::StatusOr<Shape> SelectedShape(const Node& node) {
  const Shape& data = node.input_shape(0);
  const Shape& indices = node.input_shape(1);
  const int64_t batch = node.attributes.Int("batch_dims");
  if (batch < 0 || batch >= std::ssize(data) || batch >= std::ssize(indices) ||
      !std::equal(data.begin(), data.begin() + batch, indices.begin())) {
    return Invalid("data is ", ToString(data), " and indices is ", ToString(indices),
                   ", expected them to share batch_dims = ", batch, " axes and have one more");
  }
  if (indices.back() > std::ssize(data) - batch) {
    return Invalid("indices is ", ToString(indices), ", expected a last extent of at most ",
                   std::ssize(data) - batch);
  }
  Shape shape(indices.begin(), indices.end() - 1);
  shape.insert(shape.end(), data.begin() + batch + indices.back(), data.end());
  return shape;
}

absl::Status GatherNdShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(node.output()->shape, SelectedShape(node));
  return absl::OkStatus();
}

absl::Status ScatterTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(
      ReadChoice<int>(node.attributes, "reduction", {"none", "add", "mul", "max", "min"}).status());
  node.output()->type = node.inputs[0]->type;
  NNMUX_RETURN_IF_ERROR(ExpectIndexType(node, 1));
  return ExpectType(node, 2, {node.inputs[0]->type});
}

absl::Status ScatterShape(Node& node, const Shape& updates) {
  if (node.input_shape(2) == updates) return ShapeOfFirstInput(node);
  return Invalid("updates is ", ToString(node.input_shape(2)), ", expected ", ToString(updates));
}

absl::Status ScatterElementsShape(Node& node) {
  NNMUX_RETURN_IF_ERROR(CheckElementIndices(node));
  return ScatterShape(node, node.input_shape(1));
}

absl::Status ScatterNdShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const Shape updates, SelectedShape(node));
  return ScatterShape(node, updates);
}

// The reduction "mean" becomes sums and a division. The old value counts as one of the terms.
void LowerScatteredMean(Builder& builder, Draft& draft) {
  using enum ElementType;
  if (draft.attributes.String("reduction") != "mean") return;
  Value* indices = draft.inputs[1];
  const ElementType type = draft.inputs[0]->type;
  if (draft.inputs[2]->type != type || !(IsFloat(type) || IsInteger(type))) {
    return builder.Fail(Invalid("data is ", Name(type), " and updates is ",
                                Name(draft.inputs[2]->type),
                                ", expected one float or integer type for the reduction 'mean'"));
  }
  const ElementType wide = IsFloat(type) ? kFloat64 : type == kUint64 ? kUint64 : kInt64;
  Value* data = CastTo(builder, draft.inputs[0], wide);
  Value* updates = CastTo(builder, draft.inputs[2], wide);
  Attributes adding = draft.attributes;
  adding.Set("reduction", "add");
  const auto op = [&](std::string_view name, Value* a, Value* b) {
    return builder.Op(name, {a, b});
  };
  const auto sum = [&](Value* a, Value* b) {
    return builder.Op(draft.op, {a, indices, b}, adding);
  };
  const auto ones = [&](Value* like) {
    return op("Expand", builder.Scalar(wide, 1), builder.Op("Shape", {like}));
  };
  Value* terms = sum(ones(data), ones(updates));
  if (IsFloat(type)) {
    draft.results = {CastTo(builder, op("Div", sum(data, updates), terms), type)};
    return;
  }
  // Integers round down. Quotients and remainders are summed apart, so that nothing overflows.
  draft.attributes.Erase("reduction");
  Value* divisors = builder.Op(draft.op == "ScatterND" ? "GatherND" : "GatherElements",
                               {terms, indices}, draft.attributes);
  Value* data_shares = op("Div", data, terms);
  Value* update_shares = op("Div", updates, divisors);
  Value* rest = sum(op("Sub", data, op("Mul", data_shares, terms)),
                    op("Sub", updates, op("Mul", update_shares, divisors)));
  Value* carried = op("Div", op("Sub", rest, op("Mod", rest, terms)), terms);
  draft.results = {CastTo(builder, op("Add", sum(data_shares, update_shares), carried), type)};
}

void LowerScatter(Builder& builder, Draft& draft) {
  draft.results = {builder.Op("ScatterElements", draft.inputs, draft.attributes)};
}

absl::Status ReverseSequenceShape(Node& node) {
  const Shape& shape = node.input_shape(0);
  const int64_t batch_axis = node.attributes.Int("batch_axis", 1);
  const int64_t time_axis = node.attributes.Int("time_axis", 0);
  if ((batch_axis != 0 || time_axis != 1) && (batch_axis != 1 || time_axis != 0)) {
    return Invalid("batch_axis is ", batch_axis, " and time_axis is ", time_axis,
                   ", expected 0 and 1 in either order");
  }
  if (shape.size() < 2) return Invalid("the input is ", ToString(shape), ", expected rank >= 2");
  if (node.input_shape(1) != Shape{shape[batch_axis]}) {
    return Invalid("sequence_lens is ", ToString(node.input_shape(1)), ", expected [",
                   shape[batch_axis], "]");
  }
  return ShapeOfFirstInput(node);
}

absl::Status TensorScatterTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ReadChoice<int>(node.attributes, "mode", {"linear", "circular"}).status());
  node.output()->type = node.inputs[0]->type;
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 1, {node.inputs[0]->type}));
  return ExpectIndexType(node, 2);
}

absl::Status TensorScatterShape(Node& node) {
  const Shape& cache = node.input_shape(0);
  NNMUX_ASSIGN_OR_RETURN(const int axis, AxisOf(node, -2));
  if (axis == 0) return Invalid("axis is the batch axis, expected a later one");
  Shape update = node.input_shape(1);
  if (update.size() == cache.size()) update[axis] = std::max(update[axis], cache[axis]);
  if (update != cache) {
    return Invalid("update is ", ToString(node.input_shape(1)), ", expected ", ToString(cache),
                   " or shorter on axis ", axis);
  }
  if (node.input(2) != nullptr && node.input_shape(2) != Shape{cache[0]}) {
    return Invalid("write_indices is ", ToString(node.input_shape(2)), ", expected [", cache[0],
                   "]");
  }
  return ShapeOfFirstInput(node);
}

}  // namespace

std::optional<CopyRegions> GatherRegions(const Node& node) {
  const Tensor* indices = node.constant(1);
  if (indices == nullptr) return std::nullopt;
  const AroundAxis data(node.input_shape(0), *AxisOf(node));
  int64_t first = 0;
  int64_t step = 0;
  for (int64_t i = 0; i < indices->count(); ++i) {
    int64_t index = indices->type() == ElementType::kInt32 ? indices->data<int32_t>()[i]
                                                           : indices->data<int64_t>()[i];
    if (index < 0) index += data.extent;
    if (index < 0 || index >= data.extent) return std::nullopt;
    if (i == 0) first = index;
    if (i == 1) step = index - first;
    if (index != first + i * step) return std::nullopt;
  }
  return CopyRegions{CopyRegion::Filling(Shape{data.outer, indices->count(), data.inner},
                                         {data.extent * data.inner, step * data.inner, 1},
                                         first * data.inner)};
}

void AddIndexingOperators(std::vector<Operator>& operators) {
  operators.push_back({.name = "Gather",
                       .inputs = {2},
                       .attributes = {{"axis", kInt}},
                       .infer_types = DataAndIndexTypes,
                       .infer_shapes = GatherShape});
  operators.push_back({.name = "GatherElements",
                       .inputs = {2},
                       .attributes = {{"axis", kInt}},
                       .infer_types = DataAndIndexTypes,
                       .infer_shapes = GatherElementsShape});
  operators.push_back({.name = "GatherND",
                       .inputs = {2},
                       .attributes = {{"batch_dims", kInt}},
                       .infer_types = DataAndIndexTypes,
                       .infer_shapes = GatherNdShape});
  operators.push_back(
      {.name = "Scatter", .inputs = {3}, .attributes = {{"axis", kInt}}, .lower = LowerScatter});
  operators.push_back({.name = "ScatterElements",
                       .inputs = {3},
                       .attributes = {{"axis", kInt}, {"reduction", kString}},
                       .lower = LowerScatteredMean,
                       .infer_types = ScatterTypes,
                       .infer_shapes = ScatterElementsShape});
  operators.push_back({.name = "ScatterND",
                       .inputs = {3},
                       .attributes = {{"reduction", kString}},
                       .lower = LowerScatteredMean,
                       .infer_types = ScatterTypes,
                       .infer_shapes = ScatterNdShape});
  operators.push_back({.name = "ReverseSequence",
                       .inputs = {2},
                       .attributes = {{"batch_axis", kInt}, {"time_axis", kInt}},
                       .infer_types = DataAndIndexTypes,
                       .infer_shapes = ReverseSequenceShape});
  operators.push_back({.name = "TensorScatter",
                       .inputs = {2, 3},
                       .attributes = {{"axis", kInt}, {"mode", kString}},
                       .infer_types = TensorScatterTypes,
                       .infer_shapes = TensorScatterShape});
}

}  // namespace nnmux
