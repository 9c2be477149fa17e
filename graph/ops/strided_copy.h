// One description for every operator that only moves elements to places known from the shapes.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graph/builder.h"

namespace nnmux {

// One loop of a copy: how often it runs, and how far each side advances.
struct CopyAxis {
  bool operator==(const CopyAxis&) const = default;

  int64_t extent = 1;
  int64_t from = 0;  // May be zero or negative.
  int64_t to = 0;    // Positive.
};

// For every index i of `axes`, counting in elements:
//   outputs[output][to + sum(i[k] * axes[k].to)] = inputs[input][from + sum(i[k] * axes[k].from)]
struct CopyRegion {
  // Fills the whole of an output of `shape`, reading with `strides`.
  static CopyRegion Filling(std::span<const int64_t> shape, const Ints& strides, int64_t from = 0);

  int64_t count() const;
  // The same copy in the fewest loops, ordered like the output. It must not be empty.
  void Simplify();

  int64_t input = 0;
  int64_t output = 0;
  int64_t from = 0;
  int64_t to = 0;
  std::vector<CopyAxis> axes;
};

// Between them, a node's regions write each output element once.
using CopyRegions = std::vector<CopyRegion>;

// The operator whose attributes are the regions themselves. It has one output.
inline constexpr std::string_view kStridedCopy = "nnmux::StridedCopy";
Value* AddStridedCopy(Builder& builder, Values inputs, const Shape& shape,
                      const CopyRegions& regions);

// The operators that are always strided copies.
std::vector<std::string_view> StridedCopyOperators();

// The regions of a node whose shapes are known, simplified and none of them empty; or nothing if it
// is no strided copy. A Gather is one if its indices are constant and evenly spaced.
std::optional<CopyRegions> RegionsOf(const Node& node);

// What RegionsOf() dispatches to, each defined beside its operator's shape rule. The node has
// passed that rule.
CopyRegions ConcatRegions(const Node& node);
CopyRegions DepthToSpaceRegions(const Node& node);
CopyRegions ExpandRegions(const Node& node);
CopyRegions PadRegions(const Node& node);
CopyRegions SliceRegions(const Node& node);
CopyRegions SpaceToDepthRegions(const Node& node);
CopyRegions SplitRegions(const Node& node);
CopyRegions TileRegions(const Node& node);
CopyRegions TransposeRegions(const Node& node);
std::optional<CopyRegions> GatherRegions(const Node& node);

}  // namespace nnmux
