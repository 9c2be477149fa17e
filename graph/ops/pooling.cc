#include "graph/ops/pooling.h"

#include <algorithm>

#include "base/checked.h"
#include "graph/builder.h"
#include "graph/ops/math.h"

namespace nnmux {
namespace {

using enum ElementType;

size_t FirstSpatialAxis(const Node& node) {
  return node.op == kChannelsLastMaxPool || node.op == kChannelsLastAveragePool ? 1 : 2;
}

absl::Status CheckPower(const Attributes& attributes) {
  const int64_t p = attributes.Int("p", 2);
  return p >= 1 ? absl::OkStatus() : Invalid("attribute 'p' is ", p, ", expected 1 or more");
}

absl::Status CheckKernelRank(const Node& node) {
  const Ints kernel = node.attributes.IntList("kernel_shape");
  if (kernel.empty()) return Invalid("attribute 'kernel_shape' is missing");
  if (kernel.size() > kMostPoolAxes) {
    return Unsupported("attribute 'kernel_shape' is ", ToString(kernel), ", expected at most ",
                       kMostPoolAxes, " values");
  }
  return absl::OkStatus();
}

absl::Status CheckImageRank(const Node& node) {
  const size_t rank = node.attributes.IntList("kernel_shape").size() + 2;
  if (node.input_shape(0).size() == rank) return absl::OkStatus();
  return Invalid("input 0 is ", ToString(node.input_shape(0)), ", expected rank ", rank,
                 " to suit attribute 'kernel_shape'");
}

absl::Status FloatPoolTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 0, {kFloat32, kFloat64, kFloat16, kBfloat16}));
  NNMUX_RETURN_IF_ERROR(CheckPower(node.attributes));
  node.output()->type = node.input(0)->type;
  return CheckKernelRank(node);
}

absl::Status MaxPoolTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(
      ExpectType(node, 0, {kFloat32, kFloat64, kFloat16, kBfloat16, kInt8, kUint8}));
  if (const int64_t order = node.attributes.Int("storage_order"); order != 0 && order != 1) {
    return Invalid("attribute 'storage_order' is ", order, ", expected 0 or 1");
  }
  node.output()->type = node.input(0)->type;
  if (Value* indices = node.output(1)) indices->type = kInt64;
  return CheckKernelRank(node);
}

absl::Status PoolShapes(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const Window window, PoolWindow(node));
  Shape shape = node.input_shape(0);
  size_t axis = FirstSpatialAxis(node);
  for (const WindowAxis& along : window) shape[axis++] = along.output;
  for (Value* output : node.outputs) output->shape = shape;
  return absl::OkStatus();
}

Value* ReduceImage(Builder& builder, std::string_view reduction, Value* image) {
  return builder.Op(reduction, {image, AxesFrom(builder, image, 2)}, {{"noop_with_empty_axes", 1}});
}

void LowerGlobalAveragePool(Builder& builder, Draft& draft) {
  draft.results = {ReduceImage(builder, "ReduceMean", draft.input(0))};
}

void LowerGlobalMaxPool(Builder& builder, Draft& draft) {
  draft.results = {ReduceImage(builder, "ReduceMax", draft.input(0))};
}

void LowerGlobalLpPool(Builder& builder, Draft& draft) {
  builder.Fail(CheckPower(draft.attributes));
  Value* image = draft.input(0);
  const auto p = static_cast<double>(draft.attributes.Int("p", 2));
  if (p <= 2) {
    draft.results = {ReduceImage(builder, p == 1 ? "ReduceL1" : "ReduceL2", image)};
    return;
  }
  Value* powers = builder.Op("Pow", {builder.Op("Abs", {image}), builder.Scalar(image->type, p)});
  Value* sums = ReduceImage(builder, "ReduceSum", powers);
  draft.results = {builder.Op("Pow", {sums, builder.Scalar(image->type, 1 / p)})};
}

absl::Status MaxUnpoolTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 1, {kInt64}));
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 2, {kInt64}));
  return FloatPoolTypes(node);
}

// The smallest shape that the pool would turn into the input's.
absl::StatusOr<Shape> UnpooledShape(const Node& node) {
  const Ints kernel = node.attributes.IntList("kernel_shape");
  const size_t axes = kernel.size();
  const Ints strides = node.attributes.IntList("strides", Ints(axes, 1));
  const Ints pads = node.attributes.IntList("pads", Ints(2 * axes, 0));
  if (strides.size() != axes || pads.size() != 2 * axes || std::ranges::min(kernel) < 1 ||
      std::ranges::min(strides) < 1 || std::ranges::min(pads) < 0) {
    return Invalid("attributes 'kernel_shape' ", ToString(kernel), ", 'strides' ",
                   ToString(strides), " and 'pads' ", ToString(pads),
                   " are wrong, expected a positive size and stride and two pads for each axis");
  }
  Shape shape = node.input_shape(0);
  for (size_t axis = 0; axis < axes; ++axis) {
    int64_t& extent = shape[axis + 2];
    extent = SaturatingAdd(SaturatingMultiply(extent - 1, strides[axis]), kernel[axis]);
    extent = SaturatingAdd(extent, -SaturatingAdd(pads[axis], pads[axes + axis]));
  }
  return shape;
}

absl::Status MaxUnpoolShapes(Node& node) {
  NNMUX_RETURN_IF_ERROR(CheckImageRank(node));
  if (node.input_shape(1) != node.input_shape(0)) {
    return Invalid("input 'I' is ", ToString(node.input_shape(1)), ", expected ",
                   ToString(node.input_shape(0)));
  }
  NNMUX_ASSIGN_OR_RETURN(Shape shape, UnpooledShape(node));
  if (const Tensor* given = node.constant(2)) {
    if (given->count() != std::ssize(shape)) {
      return Invalid("input 'output_shape' has ", given->count(), " values, expected ",
                     shape.size());
    }
    shape = given->ToInts();
  }
  node.output()->shape = std::move(shape);
  return absl::OkStatus();
}

Operator Pool(std::string_view name, std::string_view option, absl::Status (*types)(Node&),
              int most_outputs = 1) {
  return {.name = name,
          .outputs = {1, most_outputs},
          .attributes =
              WindowAttributes({{"ceil_mode", AttributeKind::kInt}, {option, AttributeKind::kInt}}),
          .infer_types = types,
          .infer_shapes = PoolShapes};
}

}  // namespace

absl::StatusOr<Window> PoolWindow(const Node& node) {
  NNMUX_RETURN_IF_ERROR(CheckImageRank(node));
  const Ints kernel = node.attributes.IntList("kernel_shape");
  const auto extents =
      std::span(node.input_shape(0)).subspan(FirstSpatialAxis(node), kernel.size());
  return ResolveWindow(node.attributes, extents, kernel);
}

void AddPoolingOperators(std::vector<Operator>& operators) {
  operators.push_back(Pool("MaxPool", "storage_order", MaxPoolTypes, 2));
  operators.push_back(Pool("AveragePool", "count_include_pad", FloatPoolTypes));
  operators.push_back(Pool("LpPool", "p", FloatPoolTypes));
  operators.push_back(Pool(kChannelsLastMaxPool, "storage_order", MaxPoolTypes));
  operators.push_back(Pool(kChannelsLastAveragePool, "count_include_pad", FloatPoolTypes));
  operators.push_back({.name = "GlobalAveragePool", .lower = LowerGlobalAveragePool});
  operators.push_back({.name = "GlobalMaxPool", .lower = LowerGlobalMaxPool});
  operators.push_back({.name = "GlobalLpPool",
                       .attributes = {{"p", AttributeKind::kInt}},
                       .lower = LowerGlobalLpPool});
  operators.push_back({.name = "MaxUnpool",
                       .since = 9,
                       .inputs = {2, 3},
                       .attributes = {{"kernel_shape", AttributeKind::kInts},
                                      {"pads", AttributeKind::kInts},
                                      {"strides", AttributeKind::kInts}},
                       .control_inputs = {2},
                       .infer_types = MaxUnpoolTypes,
                       .infer_shapes = MaxUnpoolShapes});
}

}  // namespace nnmux
