// Operators that change or report a shape and move no data.
#include "graph/ops/reshape.h"

#include <algorithm>

#include "base/checked.h"
#include "graph/ops/movement.h"

namespace nnmux {
namespace {

using enum AttributeKind;

void LowerReshape(Builder& builder, Draft& draft) {
  MoveListToInput(builder, draft, "shape", 1);
  if (draft.input(1) == nullptr) builder.Fail(Invalid("input 1 (shape) is missing"));
}

absl::Status ReshapeShape(Node& node) {
  const Shape& input = node.input_shape(0);
  NNMUX_ASSIGN_OR_RETURN(const Ints wanted, ListInput(node, 1, "shape"));
  const bool zero_copies = node.attributes.Int("allowzero") == 0;
  Shape shape = wanted;
  int64_t* inferred = nullptr;
  int64_t known = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && zero_copies) {
      if (axis >= input.size()) {
        return Invalid("shape ", ToString(wanted), " copies axis ", axis, ", which the input ",
                       ToString(input), " lacks");
      }
      shape[axis] = input[axis];
    }
    if (shape[axis] == -1 && inferred == nullptr) {
      inferred = &shape[axis];
    } else if (shape[axis] < 0) {
      return Invalid("shape is ", ToString(wanted), ", expected no negative extent but one -1");
    } else {
      known = SaturatingMultiply(known, shape[axis]);
    }
  }
  const int64_t count = ElementCount(input);
  if (inferred != nullptr ? known == 0 || count % known != 0 : known != count) {
    return Invalid("cannot reshape ", ToString(input), " to ", ToString(wanted));
  }
  if (inferred != nullptr) *inferred = count / known;
  node.output()->shape = std::move(shape);
  return absl::OkStatus();
}

absl::Status FlattenShape(Node& node) {
  const std::span<const int64_t> input = node.input_shape(0);
  int64_t axis = node.attributes.Int("axis", 1);
  if (axis != std::ssize(input)) {
    NNMUX_ASSIGN_OR_RETURN(axis, NormalizeAxis(axis, input.size()));
  }
  node.output()->shape = Shape{ElementCount(input.first(axis)), ElementCount(input.subspan(axis))};
  return absl::OkStatus();
}

void LowerSqueeze(Builder& builder, Draft& draft) {
  if (draft.attributes.IntList("axes").empty()) draft.attributes.Erase("axes");
  MoveListToInput(builder, draft, "axes", 1);
}

absl::Status SqueezeShape(Node& node) {
  Shape shape = node.input_shape(0);
  NNMUX_ASSIGN_OR_RETURN(Ints axes, ListInput(node, 1, "axes"));
  if (node.input(1) == nullptr) std::erase(shape, 1);
  NNMUX_ASSIGN_OR_RETURN(axes, DistinctAxes(axes, shape.size()));
  for (const int64_t axis : axes) {
    if (shape[axis] != 1) {
      return Invalid("axis ", axis, " of ", ToString(node.input_shape(0)), " has extent ",
                     shape[axis], ", expected 1");
    }
    shape[axis] = -1;
  }
  std::erase(shape, -1);
  node.output()->shape = std::move(shape);
  return absl::OkStatus();
}

void LowerUnsqueeze(Builder& builder, Draft& draft) {
  MoveListToInput(builder, draft, "axes", 1);
  if (draft.input(1) == nullptr) builder.Fail(Invalid("input 1 (axes) is missing"));
}

absl::Status UnsqueezeShape(Node& node) {
  Shape shape = node.input_shape(0);
  NNMUX_ASSIGN_OR_RETURN(Ints axes, ListInput(node, 1, "axes"));
  NNMUX_ASSIGN_OR_RETURN(axes, DistinctAxes(axes, shape.size() + axes.size()));
  std::sort(axes.begin(), axes.end());
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  node.output()->shape = std::move(shape);
  return absl::OkStatus();
}

absl::Status RefuseTraining(double ratio) {
  if (ratio == 0) return absl::OkStatus();
  return Unsupported("training mode with ratio ", ratio, " is not supported, expected ratio 0");
}

// A Dropout stays, with one output, only while its training_mode input has to be checked.
void LowerDropout(Builder& builder, Draft& draft) {
  if (draft.version < 7 && draft.attributes.Int("is_test") == 0) {
    builder.Fail(RefuseTraining(draft.attributes.Float("ratio", 0.5F)));
  }
  Value* data = draft.inputs[0];
  const bool may_train = draft.input(2) != nullptr && draft.inputs[2]->ScalarConstant() != 0;
  if (may_train && draft.output_count == 1) return;
  Value* kept = may_train ? builder.Op("Dropout", draft.inputs) : builder.Op("Identity", {data});
  draft.results = {kept};
  if (draft.output_count == 1) return;
  Value* one = builder.Scalar(draft.version < 10 ? data->type : ElementType::kBool, 1);
  draft.results.push_back(builder.Op("Expand", {one, builder.Op("Shape", {kept})}));
}

absl::Status DropoutShape(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectOneElement(node, 1, "ratio"));
  NNMUX_RETURN_IF_ERROR(ExpectOneElement(node, 2, "training_mode"));
  if (node.constant(2)->DoubleAt(0) != 0) {
    NNMUX_RETURN_IF_ERROR(
        RefuseTraining(node.input(1) != nullptr ? node.constant(1)->DoubleAt(0) : 0.5));
  }
  return ShapeOfFirstInput(node);
}

absl::Status ShapeShape(Node& node) {
  node.output()->shape = Shape{std::ssize(ReportedExtents(node))};
  return absl::OkStatus();
}

absl::Status SizeShape(Node& node) {
  node.output()->shape = Shape{};
  return absl::OkStatus();
}

}  // namespace

Ints ReportedExtents(const Node& node) {
  const Shape& shape = node.input_shape(0);
  const int64_t rank = std::ssize(shape);
  const auto position = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = node.attributes.Int(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position("start", 0);
  return {shape.begin() + start, shape.begin() + std::max(start, position("end", rank))};
}

void AddReshapeOperators(std::vector<Operator>& operators) {
  operators.push_back({.name = "Identity", .reshapes = true, .infer_shapes = ShapeOfFirstInput});
  operators.push_back({.name = "Reshape",
                       .inputs = {1, 2},
                       .attributes = {{"allowzero", kInt}, {"shape", kInts}},
                       .control_inputs = {1},
                       .reshapes = true,
                       .lower = LowerReshape,
                       .infer_types = DataAndIndexTypes,
                       .infer_shapes = ReshapeShape});
  operators.push_back({.name = "Flatten",
                       .attributes = {{"axis", kInt}},
                       .reshapes = true,
                       .infer_shapes = FlattenShape});
  operators.push_back({.name = "Squeeze",
                       .inputs = {1, 2},
                       .attributes = {{"axes", kInts}},
                       .control_inputs = {1},
                       .reshapes = true,
                       .lower = LowerSqueeze,
                       .infer_types = DataAndIndexTypes,
                       .infer_shapes = SqueezeShape});
  operators.push_back({.name = "Unsqueeze",
                       .inputs = {1, 2},
                       .attributes = {{"axes", kInts}},
                       .control_inputs = {1},
                       .reshapes = true,
                       .lower = LowerUnsqueeze,
                       .infer_types = DataAndIndexTypes,
                       .infer_shapes = UnsqueezeShape});
  operators.push_back({.name = "Dropout",
                       .inputs = {1, 3},
                       .outputs = {1, 2},
                       .attributes = {{"is_test", kInt}, {"ratio", kFloat}, {"seed", kInt}},
                       .control_inputs = {1, 2},
                       .reshapes = true,
                       .lower = LowerDropout,
                       .infer_shapes = DropoutShape});
  operators.push_back({.name = "Shape",
                       .attributes = {{"start", kInt}, {"end", kInt}},
                       .reads_only_shape = true,
                       .infer_types = Int64Outputs,
                       .infer_shapes = ShapeShape});
  operators.push_back({.name = "Size",
                       .reads_only_shape = true,
                       .infer_types = Int64Outputs,
                       .infer_shapes = SizeShape});
}

}  // namespace nnmux
