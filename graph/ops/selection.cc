// Operators that select elements by their values.
//
// Where the size of the result depends on the data, an operator of nnmux's own writes a list that
// is long enough for any data, and a count. A Slice then cuts the list to that count, which is a
// control input. The lists hold flat positions, so that the bound costs eight bytes an entry.
#include <algorithm>

#include "graph/ops/movement.h"

namespace nnmux {
namespace {

using enum AttributeKind;

Value* CutToCount(Builder& builder, Value* list, Value* count) {
  return builder.Op("Slice", {list, builder.Int64s({0}), count});
}

Value* TruePositions(Builder& builder, Value* input, Attributes attributes = {}) {
  const Values found = builder.Add({"nnmux::Positions", std::move(attributes)}, {input}, 2);
  return CutToCount(builder, found[0], found[1]);
}

// One row of coordinates in `tensor` for each flat position.
Value* Coordinates(Builder& builder, Value* positions, Value* tensor) {
  return builder.Op("nnmux::Coordinates", {positions, builder.Op("Shape", {tensor})});
}

// The data of an operator that works on a flat copy unless it has an "axis".
Value* FlatUnlessAxis(Builder& builder, const Draft& draft) {
  if (draft.attributes.Has("axis")) return draft.inputs[0];
  return builder.Op("Reshape", {draft.inputs[0], builder.Int64s({-1})});
}

// Output 1 is the count, and the others are lists.
absl::Status ListShapes(Node& node, int64_t length) {
  for (Value* output : node.outputs) output->shape = Shape{length};
  node.outputs[1]->shape = Shape{1};
  return absl::OkStatus();
}

absl::Status PositionsShapes(Node& node) {
  if (node.attributes.Int("is_condition") != 0 && node.inputs[0]->rank() != 1) {
    return Invalid("condition is ", ToString(node.input_shape(0)), ", expected rank 1");
  }
  return ListShapes(node, node.inputs[0]->count());
}

absl::Status CoordinatesTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 0, {ElementType::kInt64}));
  return SameTypes(node);
}

absl::Status CoordinatesShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const Shape shape, ListInput(node, 1, "shape"));
  NNMUX_RETURN_IF_ERROR(CheckShape(ElementType::kBool, shape));
  node.output()->shape = Shape{node.inputs[0]->count(), std::ssize(shape)};
  return absl::OkStatus();
}

void LowerNonZero(Builder& builder, Draft& draft) {
  Value* input = draft.inputs[0];
  draft.results = {
      builder.Transpose(Coordinates(builder, TruePositions(builder, input), input), {1, 0})};
}

void LowerCompress(Builder& builder, Draft& draft) {
  if (draft.inputs[1]->type != ElementType::kBool) {
    return builder.Fail(Invalid("condition is ", Name(draft.inputs[1]->type), ", expected bool"));
  }
  Value* positions = TruePositions(builder, draft.inputs[1], {{"is_condition", 1}});
  draft.results = {
      builder.Op("Gather", {FlatUnlessAxis(builder, draft), positions}, draft.attributes)};
}

void LowerUnique(Builder& builder, Draft& draft) {
  Value* input = FlatUnlessAxis(builder, draft);
  const Values found = builder.Add({"nnmux::Unique", draft.attributes}, {input}, 4);
  Value* firsts = CutToCount(builder, found[0], found[1]);
  draft.results = {builder.Op("Gather", {input, firsts}, {{"axis", draft.attributes.Int("axis")}}),
                   firsts, found[2], CutToCount(builder, found[3], found[1])};
}

absl::Status UniqueShapes(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const int axis, AxisOf(node));
  return ListShapes(node, node.input_shape(0)[axis]);
}

void LowerSuppression(Builder& builder, Draft& draft) {
  const Values found = builder.Add({"nnmux::Suppress", draft.attributes}, draft.inputs, 2);
  draft.results = {Coordinates(builder, CutToCount(builder, found[0], found[1]), draft.inputs[1])};
}

absl::Status SuppressionTypes(Node& node) {
  for (const size_t index : {0, 1, 3, 4}) {
    NNMUX_RETURN_IF_ERROR(ExpectType(node, index, {ElementType::kFloat32}));
  }
  NNMUX_RETURN_IF_ERROR(ExpectIndexType(node, 2));
  if (const int64_t format = node.attributes.Int("center_point_box"); format != 0 && format != 1) {
    return Invalid("center_point_box is ", format, ", expected 0 or 1");
  }
  return Int64Outputs(node);
}

absl::Status SuppressionShapes(Node& node) {
  const Shape& scores = node.input_shape(1);
  if (scores.size() != 3 || node.input_shape(0) != Shape{scores[0], scores[2], 4}) {
    return Invalid("boxes is ", ToString(node.input_shape(0)), " and scores is ", ToString(scores),
                   ", expected [batch,boxes,4] and [batch,classes,boxes]");
  }
  NNMUX_RETURN_IF_ERROR(ExpectOneElement(node, 2, "max_output_boxes_per_class"));
  NNMUX_RETURN_IF_ERROR(ExpectOneElement(node, 3, "iou_threshold"));
  NNMUX_RETURN_IF_ERROR(ExpectOneElement(node, 4, "score_threshold"));
  const int64_t most = node.input(2) != nullptr ? node.constant(2)->ToInts()[0] : 0;
  return ListShapes(node, scores[0] * scores[1] * std::clamp<int64_t>(most, 0, scores[2]));
}

void LowerTopK(Builder& builder, Draft& draft) {
  if (draft.input(1) == nullptr) {
    if (!draft.attributes.Has("k")) return builder.Fail(Invalid("input 1 (K) is missing"));
    draft.inputs.push_back(builder.Int64s({draft.attributes.Int("k")}));
  }
  draft.attributes.Erase("k");
  draft.output_count = 2;
}

absl::Status TopKTypes(Node& node) {
  node.outputs[0]->type = node.inputs[0]->type;
  node.outputs[1]->type = ElementType::kInt64;
  return ExpectIndexType(node, 1);
}

absl::Status TopKShapes(Node& node) {
  Shape shape = node.input_shape(0);
  NNMUX_ASSIGN_OR_RETURN(const int axis, AxisOf(node, -1));
  NNMUX_RETURN_IF_ERROR(ExpectOneElement(node, 1, "K"));
  const int64_t k = node.constant(1)->ToInts()[0];
  if (k < 0 || k > shape[axis]) return Invalid("K is ", k, ", expected 0 to ", shape[axis]);
  shape[axis] = k;
  for (Value* output : node.outputs) output->shape = shape;
  return absl::OkStatus();
}

}  // namespace

void AddSelectionOperators(std::vector<Operator>& operators) {
  operators.push_back(
      {.name = "TopK",
       .inputs = {1, 2},
       .outputs = {1, 2},
       .attributes = {{"axis", kInt}, {"k", kInt}, {"largest", kInt}, {"sorted", kInt}},
       .control_inputs = {1},
       .lower = LowerTopK,
       .infer_types = TopKTypes,
       .infer_shapes = TopKShapes});
  operators.push_back({.name = "NonZero", .lower = LowerNonZero});
  operators.push_back(
      {.name = "Compress", .inputs = {2}, .attributes = {{"axis", kInt}}, .lower = LowerCompress});
  operators.push_back({.name = "Unique",
                       .outputs = {1, 4},
                       .attributes = {{"axis", kInt}, {"sorted", kInt}},
                       .lower = LowerUnique});
  operators.push_back({.name = "NonMaxSuppression",
                       .inputs = {2, 5},
                       .attributes = {{"center_point_box", kInt}},
                       .lower = LowerSuppression});

  // The positions of the elements that are not zero, and their count.
  operators.push_back({.name = "nnmux::Positions",
                       .outputs = {2},
                       .attributes = {{"is_condition", kInt}},
                       .infer_types = Int64Outputs,
                       .infer_shapes = PositionsShapes});
  // From n flat positions and a shape to [n, rank].
  operators.push_back({.name = "nnmux::Coordinates",
                       .inputs = {2},
                       .control_inputs = {1},
                       .infer_types = CoordinatesTypes,
                       .infer_shapes = CoordinatesShape});
  // Where each distinct slice first stands, their count, which of them each slice is, and how often
  // each stands.
  operators.push_back({.name = "nnmux::Unique",
                       .outputs = {4},
                       .attributes = {{"axis", kInt}, {"sorted", kInt}},
                       .infer_types = Int64Outputs,
                       .infer_shapes = UniqueShapes});
  // The positions in `scores` that NonMaxSuppression selects, and their count.
  operators.push_back({.name = "nnmux::Suppress",
                       .inputs = {2, 5},
                       .outputs = {2},
                       .attributes = {{"center_point_box", kInt}},
                       .control_inputs = {2},
                       .infer_types = SuppressionTypes,
                       .infer_shapes = SuppressionShapes});
}

}  // namespace nnmux
