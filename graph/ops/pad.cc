// Pad and CenterCropPad.
#include <algorithm>

#include "base/checked.h"
#include "graph/ops/choice.h"
#include "graph/ops/math.h"
#include "graph/ops/movement.h"
#include "graph/ops/strided_copy.h"

namespace nnmux {
namespace {

using enum AttributeKind;

constexpr size_t kValueInput = 2;
// The modes that repeat the input need a region for each combination of the axes' segments, which
// is 3^n for n axes padded on both sides.
constexpr int64_t kMostRegions = 4096;

// One axis of the output: `before` new elements, `kept` of the input's from `first` on, and `after`
// new ones. Negative pads crop before anything is repeated.
struct Padding {
  int64_t before = 0;
  int64_t first = 0;
  int64_t kept = 0;
  int64_t after = 0;
};

// A run of `count` elements along one axis, written `repeats` times, `period` apart.
struct Segment {
  int64_t to = 0;
  int64_t from = 0;
  int64_t step = 1;
  int64_t count = 0;
  int64_t repeats = 1;
  int64_t period = 1;
};

std::string_view ModeOf(const Node& node) { return node.attributes.String("mode", "constant"); }

absl::StatusOr<std::vector<Padding>> ResolvePadding(const Node& node) {
  const Shape& shape = node.input_shape(0);
  NNMUX_ASSIGN_OR_RETURN(const Ints pads, ListInput(node, 1, "pads"));
  NNMUX_ASSIGN_OR_RETURN(Ints axes, ListInput(node, 3, "axes"));
  if (node.input(3) == nullptr) axes = AllAxes(shape.size());
  NNMUX_ASSIGN_OR_RETURN(axes, DistinctAxes(axes, shape.size()));
  if (pads.size() != 2 * axes.size()) {
    return Invalid("pads is ", ToString(pads), ", expected ", 2 * axes.size(), " values");
  }
  for (const int64_t pad : pads) {
    if (pad < -kMaxTensorBytes || pad > kMaxTensorBytes) {
      return OverLimit("a pad of ", pad, " is over the limit of ", kMaxTensorBytes);
    }
  }
  std::vector<Padding> paddings;
  for (const int64_t extent : shape) paddings.push_back({.kept = extent});
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t extent = shape[axes[i]];
    const int64_t total = pads[i] + extent + pads[axes.size() + i];
    if (total < 0) {
      return Invalid("pads ", ToString(pads), " remove more than all of ", ToString(shape));
    }
    const int64_t before = std::clamp<int64_t>(pads[i], 0, total);
    const int64_t first = std::clamp<int64_t>(-pads[i], 0, extent);
    const int64_t kept = std::min(extent - first, total - before);
    paddings[axes[i]] = {before, first, kept, total - before - kept};
  }
  return paddings;
}

// Appends the segments that fill [begin, end) of the output by cycling through `cycle`, whose `to`
// count from `origin`.
void AppendCycles(const std::vector<Segment>& cycle, int64_t origin, int64_t begin, int64_t end,
                  std::vector<Segment>& segments) {
  const int64_t period = cycle.back().to + cycle.back().count;
  int64_t start = origin - RoundUp(origin - begin, period);
  while (start < end) {
    const int64_t repeats = start < begin ? 1 : std::max<int64_t>((end - start) / period, 1);
    for (const Segment& run : cycle) {
      const int64_t low = std::max(start + run.to, begin);
      const int64_t high = std::min(start + run.to + run.count, end);
      if (low >= high) continue;
      const int64_t from = run.from + (low - start - run.to) * run.step;
      segments.push_back({low, from, run.step, high - low, repeats, period});
    }
    start += repeats * period;
  }
}

std::vector<Segment> SegmentsOf(const Padding& padding, std::string_view mode) {
  const auto [before, first, kept, after] = padding;
  const int64_t last = first + kept - 1;
  std::vector<Segment> segments;
  if (mode == "edge" || kept == 1 || before + after == 0) {
    if (before > 0) segments.push_back({0, first, 0, before});
    segments.push_back({before, first, 1, kept});
    if (after > 0) segments.push_back({before + kept, last, 0, after});
    return segments;
  }
  std::vector<Segment> cycle = {{0, first, 1, kept}};
  if (mode == "reflect" && kept > 2) cycle.push_back({kept, last - 1, -1, kept - 2});
  AppendCycles(cycle, before, 0, before + kept + after, segments);
  return segments;
}

void LowerPad(Builder& builder, Draft& draft) {
  MoveListToInput(builder, draft, "paddings", 1);
  MoveListToInput(builder, draft, "pads", 1);
  if (draft.input(1) == nullptr) return builder.Fail(Invalid("input 1 (pads) is missing"));
  if (draft.input(kValueInput) == nullptr) {
    draft.inputs.resize(std::max(draft.inputs.size(), kValueInput + 1));
    draft.inputs[kValueInput] =
        builder.Scalar(draft.inputs[0]->type, draft.attributes.Float("value"));
  }
  draft.attributes.Erase("value");
}

absl::Status PadTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(
      ReadChoice<int>(node.attributes, "mode", {"constant", "edge", "reflect", "wrap"}).status());
  node.output()->type = node.inputs[0]->type;
  NNMUX_RETURN_IF_ERROR(ExpectIndexType(node, 1));
  NNMUX_RETURN_IF_ERROR(ExpectType(node, kValueInput, {node.inputs[0]->type}));
  return ExpectIndexType(node, 3);
}

absl::Status CheckRepeatable(const std::vector<Padding>& paddings, std::string_view mode) {
  int64_t regions = 1;
  for (const Padding& padding : paddings) {
    if (padding.kept == 0) return Invalid("mode ", Quoted(mode), " cannot pad an empty axis");
    regions = SaturatingMultiply(regions, std::ssize(SegmentsOf(padding, mode)));
  }
  if (regions <= kMostRegions) return absl::OkStatus();
  return OverLimit("mode ", Quoted(mode), " on this many axes makes ", regions,
                   " borders and corners, over the limit of ", kMostRegions);
}

absl::Status PadShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const std::vector<Padding> paddings, ResolvePadding(node));
  Shape shape;
  for (const Padding& axis : paddings) shape.push_back(axis.before + axis.kept + axis.after);
  if (ModeOf(node) == "constant") {
    NNMUX_RETURN_IF_ERROR(ExpectOneElement(node, kValueInput, "constant_value"));
  } else if (std::find(shape.begin(), shape.end(), 0) == shape.end()) {
    NNMUX_RETURN_IF_ERROR(CheckRepeatable(paddings, ModeOf(node)));
  }
  node.output()->shape = std::move(shape);
  return absl::OkStatus();
}

// Peels the two borders off each axis in turn, which leaves the input's place.
CopyRegions ConstantPadRegions(const Node& node, const std::vector<Padding>& paddings) {
  const Ints strides = RowMajorStrides(node.input_shape(0));
  CopyRegion rest = CopyRegion::Filling(node.output_shape(), Ints(paddings.size()));
  rest.input = kValueInput;
  CopyRegions regions;
  for (size_t axis = 0; axis < paddings.size(); ++axis) {
    const Padding& padding = paddings[axis];
    CopyAxis& loop = rest.axes[axis];
    loop.extent = padding.before;
    regions.push_back(rest);
    rest.to += padding.before * loop.to;
    loop.extent = padding.after;
    regions.push_back(rest);
    regions.back().to += padding.kept * loop.to;
    loop.extent = padding.kept;
  }
  rest.input = 0;
  for (size_t axis = 0; axis < paddings.size(); ++axis) {
    rest.from += paddings[axis].first * strides[axis];
    rest.axes[axis].from = strides[axis];
  }
  regions.push_back(std::move(rest));
  return regions;
}

// pads = [(wanted - have) / 2, the rest], where the division rounds towards zero.
void LowerCenterCropPad(Builder& builder, Draft& draft) {
  Value* data = draft.inputs[0];
  Value* axes = nullptr;
  Value* have = builder.Op("Shape", {data});
  if (draft.attributes.Has("axes")) {
    axes = builder.Int64s(draft.attributes.IntList("axes"));
    have = builder.Op("Gather", {have, axes});
  }
  Value* wanted = CastTo(builder, draft.inputs[1], ElementType::kInt64);
  wanted = builder.Op("Reshape", {wanted, builder.Op("Shape", {have})});  // Forbids broadcasting.
  Value* growth = builder.Op("Sub", {wanted, have});
  Value* before = builder.Op("Div", {growth, builder.Int64s({2})});
  Value* pads = builder.Op("Concat", {before, builder.Op("Sub", {growth, before})}, {{"axis", 0}});
  draft.results = {builder.Op("Pad", {data, pads, nullptr, axes})};
}

}  // namespace

CopyRegions PadRegions(const Node& node) {
  if (node.output()->count() == 0) return {};
  const std::vector<Padding> paddings = *ResolvePadding(node);
  if (ModeOf(node) == "constant") return ConstantPadRegions(node, paddings);
  const Ints from = RowMajorStrides(node.input_shape(0));
  const Ints to = RowMajorStrides(node.output_shape());
  CopyRegions regions(1);
  for (size_t axis = 0; axis < paddings.size(); ++axis) {
    CopyRegions refined;
    for (const Segment& segment : SegmentsOf(paddings[axis], ModeOf(node))) {
      for (CopyRegion region : regions) {
        region.from += segment.from * from[axis];
        region.to += segment.to * to[axis];
        region.axes.push_back({segment.repeats, 0, segment.period * to[axis]});
        region.axes.push_back({segment.count, segment.step * from[axis], to[axis]});
        refined.push_back(std::move(region));
      }
    }
    regions = std::move(refined);
  }
  return regions;
}

void AddPadOperators(std::vector<Operator>& operators) {
  // Once lowered, a Pad always has its constant_value input.
  operators.push_back(
      {.name = "Pad",
       .inputs = {1, 4},
       .attributes = {{"mode", kString}, {"pads", kInts}, {"paddings", kInts}, {"value", kFloat}},
       .control_inputs = {1, 3},
       .lower = LowerPad,
       .infer_types = PadTypes,
       .infer_shapes = PadShape});
  operators.push_back({.name = "CenterCropPad",
                       .inputs = {2},
                       .attributes = {{"axes", kInts}},
                       .lower = LowerCenterCropPad});
}

}  // namespace nnmux
