// Operators that cut tensors apart and join them: Slice, Split and Concat.
#include <algorithm>

#include "base/checked.h"
#include "graph/ops/movement.h"
#include "graph/ops/strided_copy.h"

namespace nnmux {
namespace {

using enum AttributeKind;

// The elements that a Slice takes along one axis.
struct Stretch {
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;
};

Stretch ResolveStretch(int64_t start, int64_t end, int64_t step, int64_t extent) {
  if (extent == 0) return {};
  if (start < 0) start += extent;
  if (end < 0) end += extent;
  // A longer step takes one element too, and its products could overflow.
  step = std::clamp(step, -extent, extent);
  if (step > 0) {
    start = std::clamp<int64_t>(start, 0, extent);
    end = std::clamp<int64_t>(end, start, extent);
    return {start, step, DivideRoundingUp(end - start, step)};
  }
  start = std::clamp<int64_t>(start, 0, extent - 1);
  end = std::clamp<int64_t>(end, -1, start);
  return {start, step, DivideRoundingUp(start - end, -step)};
}

absl::StatusOr<std::vector<Stretch>> ResolveSlice(const Node& node) {
  const Shape& shape = node.input_shape(0);
  NNMUX_ASSIGN_OR_RETURN(const Ints starts, ListInput(node, 1, "starts"));
  NNMUX_ASSIGN_OR_RETURN(const Ints ends, ListInput(node, 2, "ends"));
  NNMUX_ASSIGN_OR_RETURN(Ints axes, ListInput(node, 3, "axes"));
  NNMUX_ASSIGN_OR_RETURN(Ints steps, ListInput(node, 4, "steps"));
  if (node.input(3) == nullptr) axes = AllAxes(starts.size());
  if (node.input(4) == nullptr) steps.assign(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    return Invalid("starts ", ToString(starts), ", ends ", ToString(ends), ", axes ",
                   ToString(axes), " and steps ", ToString(steps), " differ in length");
  }
  NNMUX_ASSIGN_OR_RETURN(axes, DistinctAxes(axes, shape.size()));
  std::vector<Stretch> stretches;
  for (const int64_t extent : shape) stretches.push_back({.count = extent});
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) return Invalid("steps is ", ToString(steps), ", expected no 0");
    stretches[axes[i]] = ResolveStretch(starts[i], ends[i], steps[i], shape[axes[i]]);
  }
  return stretches;
}

void LowerSlice(Builder& builder, Draft& draft) {
  MoveListToInput(builder, draft, "starts", 1);
  MoveListToInput(builder, draft, "ends", 2);
  MoveListToInput(builder, draft, "axes", 3);
  if (draft.input(1) == nullptr) builder.Fail(Invalid("input 1 (starts) is missing"));
  if (draft.input(2) == nullptr) builder.Fail(Invalid("input 2 (ends) is missing"));
}

absl::Status SliceShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const std::vector<Stretch> stretches, ResolveSlice(node));
  Shape& shape = node.output()->shape.emplace();
  for (const Stretch& stretch : stretches) shape.push_back(stretch.count);
  return absl::OkStatus();
}

void LowerSplit(Builder& builder, Draft& draft) { MoveListToInput(builder, draft, "split", 1); }

absl::StatusOr<Ints> SplitSizes(const Node& node, int64_t extent) {
  const int64_t parts = std::ssize(node.outputs);
  if (const int64_t declared = node.attributes.Int("num_outputs", parts); declared != parts) {
    return Invalid("num_outputs is ", declared, ", expected ", parts, " as there are outputs");
  }
  NNMUX_ASSIGN_OR_RETURN(Ints sizes, ListInput(node, 1, "split", parts));
  if (sizes.empty()) {
    const int64_t size = DivideRoundingUp(extent, parts);
    sizes.assign(parts, size);
    sizes.back() = extent - size * (parts - 1);
    if (node.attributes.Has("num_outputs") ? sizes.back() < 0 : sizes.back() != size) {
      return Invalid("an extent of ", extent, " cannot be split into ", parts, " equal parts");
    }
  }
  int64_t total = 0;
  for (const int64_t size : sizes) total = SaturatingAdd(total, size);
  if (std::ssize(sizes) != parts || total != extent ||
      *std::min_element(sizes.begin(), sizes.end()) < 0) {
    return Invalid("split is ", ToString(sizes), ", expected ", parts, " sizes that add up to ",
                   extent);
  }
  return sizes;
}

absl::Status SplitShapes(Node& node) {
  Shape shape = node.input_shape(0);
  NNMUX_ASSIGN_OR_RETURN(const int axis, AxisOf(node));
  NNMUX_ASSIGN_OR_RETURN(const Ints sizes, SplitSizes(node, shape[axis]));
  for (size_t index = 0; index < sizes.size(); ++index) {
    shape[axis] = sizes[index];
    node.outputs[index]->shape = shape;
  }
  return absl::OkStatus();
}

void LowerConcat(Builder& builder, Draft& draft) {
  if (draft.attributes.Has("axis")) return;
  if (draft.version >= 4) builder.Fail(Invalid("attribute 'axis' is missing"));
  draft.attributes.Set("axis", 1);
}

absl::Status ConcatShape(Node& node) {
  Shape shape = node.input_shape(0);
  NNMUX_ASSIGN_OR_RETURN(const int axis, AxisOf(node));
  int64_t total = 0;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const Shape& part = node.input_shape(index);
    if (part.size() == shape.size()) shape[axis] = part[axis];
    if (part != shape) {
      return Invalid("input ", index, " is ", ToString(part), ", expected it to match ",
                     ToString(node.input_shape(0)), " on all axes but ", axis);
    }
    total += part[axis];
  }
  shape[axis] = total;
  node.output()->shape = std::move(shape);
  return absl::OkStatus();
}

}  // namespace

CopyRegions SliceRegions(const Node& node) {
  const std::vector<Stretch> stretches = *ResolveSlice(node);
  Ints strides = RowMajorStrides(node.input_shape(0));
  int64_t from = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    from += stretches[axis].first * strides[axis];
    strides[axis] *= stretches[axis].step;
  }
  return {CopyRegion::Filling(node.output_shape(), strides, from)};
}

CopyRegions SplitRegions(const Node& node) {
  const int axis = *AxisOf(node);
  const Ints strides = RowMajorStrides(node.input_shape(0));
  CopyRegions regions;
  int64_t from = 0;
  for (int64_t index = 0; index < std::ssize(node.outputs); ++index) {
    regions.push_back(CopyRegion::Filling(node.output_shape(index), strides, from));
    regions.back().output = index;
    from += node.output_shape(index)[axis] * strides[axis];
  }
  return regions;
}

CopyRegions ConcatRegions(const Node& node) {
  const int axis = *AxisOf(node);
  const AroundAxis whole(node.output_shape(), axis);
  CopyRegions regions;
  int64_t to = 0;
  for (int64_t index = 0; index < std::ssize(node.inputs); ++index) {
    const int64_t row = node.input_shape(index)[axis] * whole.inner;
    regions.push_back({.input = index,
                       .to = to,
                       .axes = {{whole.outer, row, whole.extent * whole.inner}, {row, 1, 1}}});
    to += row;
  }
  return regions;
}

void AddSliceOperators(std::vector<Operator>& operators) {
  operators.push_back({.name = "Slice",
                       .inputs = {1, 5},
                       .attributes = {{"starts", kInts}, {"ends", kInts}, {"axes", kInts}},
                       .control_inputs = {1, 2, 3, 4},
                       .lower = LowerSlice,
                       .infer_types = DataAndIndexTypes,
                       .infer_shapes = SliceShape});
  operators.push_back({.name = "Split",
                       .inputs = {1, 2},
                       .outputs = {1, Operator::Arity::kMany},
                       .attributes = {{"axis", kInt}, {"split", kInts}, {"num_outputs", kInt}},
                       .control_inputs = {1},
                       .lower = LowerSplit,
                       .infer_types = DataAndIndexTypes,
                       .infer_shapes = SplitShapes});
  operators.push_back({.name = "Concat",
                       .inputs = {1, Operator::Arity::kMany},
                       .attributes = {{"axis", kInt}},
                       .lower = LowerConcat,
                       .infer_types = SameTypes,
                       .infer_shapes = ConcatShape});
}

}  // namespace nnmux
