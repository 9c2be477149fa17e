#include "graph/ops/strided_copy.h"

#include <algorithm>

#include "base/checked.h"
#include "graph/ops/movement.h"

namespace nnmux {
namespace {

// The attribute "regions" holds, for each region: input, from, to, the number of axes, and then
// extent, from and to for each axis.
constexpr size_t kRegionFields = 4;
constexpr size_t kAxisFields = 3;

std::optional<CopyRegions> DecodeRegions(const Node& node) {
  const Ints fields = node.attributes.IntList("regions");
  CopyRegions regions;
  for (std::span<const int64_t> rest = fields; !rest.empty();) {
    if (rest.size() < kRegionFields) return std::nullopt;
    CopyRegion region{.input = rest[0], .from = rest[1], .to = rest[2]};
    const auto rank = static_cast<size_t>(rest[3]);
    rest = rest.subspan(kRegionFields);
    if (rank > rest.size() / kAxisFields) return std::nullopt;
    for (; region.axes.size() < rank; rest = rest.subspan(kAxisFields)) {
      region.axes.push_back({rest[0], rest[1], rest[2]});
    }
    regions.push_back(std::move(region));
  }
  return regions;
}

bool StaysWithin(int64_t first, const CopyRegion& region, int64_t CopyAxis::*side, int64_t count) {
  int64_t lowest = first;
  int64_t highest = first;
  for (const CopyAxis& axis : region.axes) {
    const int64_t reach = SaturatingMultiply(axis.extent - 1, axis.*side);
    int64_t& bound = reach < 0 ? lowest : highest;
    bound = SaturatingAdd(bound, reach);
  }
  return lowest >= 0 && highest < count;
}

absl::Status StridedCopyShape(Node& node) {
  const Shape shape = node.attributes.IntList("shape");
  NNMUX_RETURN_IF_ERROR(CheckShape(node.output()->type, shape));
  const std::optional<CopyRegions> regions = DecodeRegions(node);
  if (!regions) return Invalid("attribute 'regions' is cut short");
  int64_t written = 0;
  for (const CopyRegion& region : *regions) {
    int64_t count = 1;
    for (const CopyAxis& axis : region.axes) {
      if (axis.extent < 1 || axis.to < 1) return Invalid("a region is empty or runs backwards");
      count = SaturatingMultiply(count, axis.extent);
    }
    const Value* input = node.input(static_cast<size_t>(region.input));
    if (input == nullptr || !StaysWithin(region.from, region, &CopyAxis::from, input->count()) ||
        !StaysWithin(region.to, region, &CopyAxis::to, ElementCount(shape))) {
      return Invalid("a region of input ", region.input, " reaches outside its tensors");
    }
    written = SaturatingAdd(written, count);
  }
  if (written != ElementCount(shape)) {
    return Invalid("the regions hold ", written, " elements, expected ", ElementCount(shape));
  }
  node.output()->shape = shape;
  return absl::OkStatus();
}

struct Describer {
  std::string_view op;
  CopyRegions (*regions)(const Node& node);
};

constexpr Describer kDescribers[] = {
    {"Concat", ConcatRegions},
    {"DepthToSpace", DepthToSpaceRegions},
    {"Expand", ExpandRegions},
    {"Pad", PadRegions},
    {"Slice", SliceRegions},
    {"SpaceToDepth", SpaceToDepthRegions},
    {"Split", SplitRegions},
    {"Tile", TileRegions},
    {"Transpose", TransposeRegions},
    {kStridedCopy, [](const Node& node) { return *DecodeRegions(node); }},
};

}  // namespace

CopyRegion CopyRegion::Filling(std::span<const int64_t> shape, const Ints& strides, int64_t from) {
  const Ints dense = RowMajorStrides(shape);
  CopyRegion region{.from = from};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    region.axes.push_back({shape[axis], strides[axis], dense[axis]});
  }
  return region;
}

int64_t CopyRegion::count() const {
  int64_t count = 1;
  for (const CopyAxis& axis : axes) count *= axis.extent;
  return count;
}

void CopyRegion::Simplify() {
  std::erase_if(axes, [](const CopyAxis& axis) { return axis.extent == 1; });
  std::sort(axes.begin(), axes.end(), [](const auto& a, const auto& b) { return a.to > b.to; });
  std::vector<CopyAxis> merged;
  for (CopyAxis axis : axes) {
    if (!merged.empty() && merged.back().from == axis.from * axis.extent &&
        merged.back().to == axis.to * axis.extent) {
      axis.extent *= merged.back().extent;
      merged.pop_back();
    }
    merged.push_back(axis);
  }
  axes = std::move(merged);
}

Value* AddStridedCopy(Builder& builder, Values inputs, const Shape& shape,
                      const CopyRegions& regions) {
  Ints fields;
  for (const CopyRegion& region : regions) {
    fields.insert(fields.end(), {region.input, region.from, region.to, std::ssize(region.axes)});
    for (const CopyAxis& axis : region.axes) {
      fields.insert(fields.end(), {axis.extent, axis.from, axis.to});
    }
  }
  return builder.Op(kStridedCopy, std::move(inputs), {{"shape", shape}, {"regions", fields}});
}

std::vector<std::string_view> StridedCopyOperators() {
  std::vector<std::string_view> names;
  for (const Describer& describer : kDescribers) names.push_back(describer.op);
  return names;
}

std::optional<CopyRegions> RegionsOf(const Node& node) {
  std::optional<CopyRegions> regions;
  if (node.op == "Gather") regions = GatherRegions(node);
  for (const Describer& describer : kDescribers) {
    if (describer.op == node.op) regions = describer.regions(node);
  }
  if (!regions) return std::nullopt;
  std::erase_if(*regions, [](const CopyRegion& region) {
    return std::any_of(region.axes.begin(), region.axes.end(),
                       [](const CopyAxis& axis) { return axis.extent == 0; });
  });
  for (CopyRegion& region : *regions) region.Simplify();
  return regions;
}

void AddStridedCopyOperator(std::vector<Operator>& operators) {
  operators.push_back({.name = kStridedCopy,
                       .inputs = {1, Operator::Arity::kMany},
                       .attributes = {{"shape", AttributeKind::kInts, true},
                                      {"regions", AttributeKind::kInts, true}},
                       .infer_types = SameTypes,
                       .infer_shapes = StridedCopyShape});
}

}  // namespace nnmux
