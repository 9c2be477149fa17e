// Operators that reorder or repeat all the elements of one tensor.
#include <algorithm>

#include "base/checked.h"
#include "graph/ops/choice.h"
#include "graph/ops/movement.h"
#include "graph/ops/strided_copy.h"

namespace nnmux {
namespace {

using enum AttributeKind;

Ints PermutationOf(const Node& node) {
  Ints reversed = AllAxes(node.input_shape(0).size());
  std::reverse(reversed.begin(), reversed.end());
  return node.attributes.IntList("perm", reversed);
}

// Rules apply "perm" before shapes are known, so it is checked with the types.
absl::Status TransposeTypes(Node& node) {
  const Ints permutation = node.attributes.IntList("perm");
  if (permutation.size() > kMaxRank || !std::is_permutation(permutation.begin(), permutation.end(),
                                                            AllAxes(permutation.size()).begin())) {
    return Invalid("perm is ", ToString(permutation), ", expected each axis once");
  }
  return SameTypes(node);
}

absl::Status TransposeShape(Node& node) {
  const Shape& input = node.input_shape(0);
  const Ints permutation = PermutationOf(node);
  if (permutation.size() != input.size()) {
    return Invalid("perm is ", ToString(permutation), ", expected the ", input.size(), " axes of ",
                   ToString(input));
  }
  node.output()->shape = Permuted(input, permutation);
  return absl::OkStatus();
}

CopyRegions PermutingRegions(const Shape& shape, const Ints& permutation) {
  return {CopyRegion::Filling(Permuted(shape, permutation),
                              Permuted(RowMajorStrides(shape), permutation))};
}

absl::Status ExpandShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const Shape wanted, ListInput(node, 1, "shape"));
  NNMUX_ASSIGN_OR_RETURN(node.output()->shape, Broadcast(node.input_shape(0), wanted));
  return absl::OkStatus();
}

absl::Status TileShape(Node& node) {
  Shape shape = node.input_shape(0);
  NNMUX_ASSIGN_OR_RETURN(const Ints repeats, ListInput(node, 1, "repeats"));
  if (repeats.size() != shape.size() ||
      std::any_of(repeats.begin(), repeats.end(), [](int64_t times) { return times < 0; })) {
    return Invalid("repeats is ", ToString(repeats),
                   ", expected a count of 0 or more for each axis of ", ToString(shape));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = SaturatingMultiply(shape[axis], repeats[axis]);
  }
  node.output()->shape = std::move(shape);
  return absl::OkStatus();
}

bool ChannelsLeadBlocks(const Node& node) { return node.attributes.String("mode") == "CRD"; }

absl::Status BlockTypes(Node& node) {
  // Keeps the products of blocks and extents far from overflow.
  constexpr int64_t kLargestBlock = 1 << 14;
  const int64_t block = node.attributes.Int("blocksize");
  if (block < 1 || block > kLargestBlock) {
    return Invalid("blocksize is ", block, ", expected 1 to ", kLargestBlock);
  }
  NNMUX_RETURN_IF_ERROR(ReadChoice<int>(node.attributes, "mode", {"DCR", "CRD"}).status());
  return SameTypes(node);
}

absl::Status DepthToSpaceShape(Node& node) {
  const Shape& in = node.input_shape(0);
  const int64_t block = node.attributes.Int("blocksize");
  if (in.size() != 4 || in[1] % (block * block) != 0) {
    return Invalid("the input is ", ToString(in), ", expected [N,C,H,W] with C a multiple of ",
                   block * block);
  }
  node.output()->shape = Shape{in[0], in[1] / (block * block), in[2] * block, in[3] * block};
  return absl::OkStatus();
}

absl::Status SpaceToDepthShape(Node& node) {
  const Shape& in = node.input_shape(0);
  const int64_t block = node.attributes.Int("blocksize");
  if (in.size() != 4 || in[2] % block != 0 || in[3] % block != 0) {
    return Invalid("the input is ", ToString(in), ", expected [N,C,H,W] with H and W multiples of ",
                   block);
  }
  node.output()->shape = Shape{in[0], in[1] * block * block, in[2] / block, in[3] / block};
  return absl::OkStatus();
}

}  // namespace

CopyRegions TransposeRegions(const Node& node) {
  return PermutingRegions(node.input_shape(0), PermutationOf(node));
}

CopyRegions ExpandRegions(const Node& node) {
  const Shape& output = node.output_shape();
  Shape input = node.input_shape(0);
  input.insert(input.begin(), output.size() - input.size(), 1);
  Ints strides = RowMajorStrides(input);
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (input[axis] == 1) strides[axis] = 0;
  }
  return {CopyRegion::Filling(output, strides)};
}

CopyRegions TileRegions(const Node& node) {
  if (node.output()->count() == 0) return {};
  const Shape& input = node.input_shape(0);
  const Ints dense = RowMajorStrides(input);
  Shape extents;
  Ints strides;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    extents.insert(extents.end(), {node.output_shape()[axis] / input[axis], input[axis]});
    strides.insert(strides.end(), {0, dense[axis]});
  }
  return {CopyRegion::Filling(extents, strides)};
}

CopyRegions DepthToSpaceRegions(const Node& node) {
  const Shape& in = node.input_shape(0);
  const int64_t block = node.attributes.Int("blocksize");
  const int64_t channels = node.output_shape()[1];
  return ChannelsLeadBlocks(node)
             ? PermutingRegions({in[0], channels, block, block, in[2], in[3]}, {0, 1, 4, 2, 5, 3})
             : PermutingRegions({in[0], block, block, channels, in[2], in[3]}, {0, 3, 4, 1, 5, 2});
}

CopyRegions SpaceToDepthRegions(const Node& node) {
  const Shape& out = node.output_shape();
  const int64_t block = node.attributes.Int("blocksize");
  return PermutingRegions(
      {out[0], node.input_shape(0)[1], out[2], block, out[3], block},
      ChannelsLeadBlocks(node) ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4});
}

void AddRearrangeOperators(std::vector<Operator>& operators) {
  operators.push_back({.name = "Transpose",
                       .attributes = {{"perm", kInts}},
                       .infer_types = TransposeTypes,
                       .infer_shapes = TransposeShape});
  operators.push_back({.name = "Expand",
                       .inputs = {2},
                       .control_inputs = {1},
                       .infer_types = DataAndIndexTypes,
                       .infer_shapes = ExpandShape});
  operators.push_back({.name = "Tile",
                       .since = 6,
                       .inputs = {2},
                       .control_inputs = {1},
                       .infer_types = DataAndIndexTypes,
                       .infer_shapes = TileShape});
  operators.push_back({.name = "DepthToSpace",
                       .attributes = {{"blocksize", kInt, true}, {"mode", kString}},
                       .infer_types = BlockTypes,
                       .infer_shapes = DepthToSpaceShape});
  operators.push_back({.name = "SpaceToDepth",
                       .attributes = {{"blocksize", kInt, true}, {"mode", kString}},
                       .infer_types = BlockTypes,
                       .infer_shapes = SpaceToDepthShape});
}

}  // namespace nnmux
