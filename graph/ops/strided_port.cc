#include "graph/ops/strided_port.h"

#include <algorithm>

#include "base/checked.h"
#include "graph/operator.h"

namespace nnmux {
namespace {

absl::Status StridedOutputShape(Node& node) {
  const Shape& shape = node.input_shape(0);
  const Ints strides = node.attributes.IntList("strides");
  if (strides.size() != shape.size() || ElementCount(shape) == 0 ||
      !KeepsElementsApart(shape, strides)) {
    return Invalid("the strides ", ToString(strides), " do not suit the shape ", ToString(shape));
  }
  node.output()->shape = {StridedLength(shape, strides)};
  return absl::OkStatus();
}

}  // namespace

int64_t StridedLength(const Shape& shape, const Ints& strides) {
  int64_t length = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    length = SaturatingAdd(length, SaturatingMultiply(shape[axis] - 1, strides[axis]));
  }
  return length;
}

bool KeepsElementsApart(const Shape& shape, const Ints& strides) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) axes.emplace_back(strides[axis], shape[axis]);
  }
  std::sort(axes.begin(), axes.end());
  int64_t covered = 1;
  for (const auto& [stride, extent] : axes) {
    if (stride < covered) return false;
    covered = SaturatingAdd(covered, SaturatingMultiply(extent - 1, stride));
  }
  return true;
}

Value* AddStridedInput(Builder& builder, Value* strided, const Shape& shape, const Ints& strides) {
  return AddStridedCopy(builder, {strided}, shape, {CopyRegion::Filling(shape, strides)});
}

Value* AddStridedOutput(Builder& builder, Value* dense, const Ints& strides) {
  return builder.Op(kStridedOutput, {dense}, {{"strides", strides}});
}

CopyRegion StridedOutputRegion(const Node& node) {
  CopyRegion region = CopyRegion::Filling(node.input_shape(0), node.attributes.IntList("strides"));
  for (CopyAxis& axis : region.axes) std::swap(axis.from, axis.to);
  region.Simplify();
  return region;
}

void AddStridedPortOperator(std::vector<Operator>& operators) {
  operators.push_back({.name = kStridedOutput,
                       .attributes = {{"strides", AttributeKind::kInts, true}},
                       .infer_shapes = StridedOutputShape});
}

}  // namespace nnmux
