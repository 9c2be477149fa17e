#include "graph/ops/dense_fused.h"

#include <algorithm>

#include "base/checked.h"
#include "graph/builder.h"
#include "graph/ops/movement.h"

namespace nnmux {
namespace {

absl::Status SetFusedShape(Node& node, const Shape& shape, int64_t channels) {
  NNMUX_RETURN_IF_ERROR(ExpectPerChannel(node, kBiasInput, channels));
  if (node.input(kResidualInput) != nullptr && node.input_shape(kResidualInput) != shape) {
    return Invalid("the residual has shape ", ToString(node.input_shape(kResidualInput)),
                   ", expected ", ToString(shape));
  }
  node.output()->shape = shape;
  return absl::OkStatus();
}

absl::Status FusedConvShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const ConvGeometry conv, ResolveFusedConv(node));
  return SetFusedShape(node, conv.OutputShape(ChannelOrder::kLast), conv.output_channels);
}

absl::Status PooledConvShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(ConvGeometry conv, ResolveFusedConv(node));
  conv.window = FusedPool(node, conv);
  return SetFusedShape(node, conv.OutputShape(ChannelOrder::kLast), conv.output_channels);
}

absl::Status FusedMatMulShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const MatMulGeometry product, ResolveFusedMatMul(node));
  return SetFusedShape(node, product.output, product.columns);
}

absl::Status OverlapAddShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const ConvGeometry conv, ResolveOverlapAdd(node));
  NNMUX_RETURN_IF_ERROR(ExpectPerChannel(node, 1, conv.output_channels));
  node.output()->shape = conv.OutputShape(ChannelOrder::kLast);
  return absl::OkStatus();
}

absl::Status AttentionShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const AttentionGeometry attention, ResolveAttention(node));
  node.output()->shape = attention.output;
  return absl::OkStatus();
}

// The identity if the attribute is absent.
absl::StatusOr<Ints> ReadPermutation(const Node& node, size_t index, size_t rank) {
  const Ints identity = AllAxes(rank);
  const std::string_view name = kAttentionPermutations[index];
  const Ints order = node.attributes.IntList(name, identity);
  const bool may_move_columns = index == 1 || index == 2;
  if (rank < 2 ||
      !std::is_permutation(order.begin(), order.end(), identity.begin(), identity.end()) ||
      (!may_move_columns && order.back() != identity.back())) {
    return Invalid("attribute '", name, "' is ", ToString(order), ", which does not suit rank ",
                   rank);
  }
  return order;
}

// `strides` of a tensor of `shape`, for broadcasting it to `rank`.
Ints BroadcastStrides(const Shape& shape, Ints strides, size_t rank) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - strides.size(), 0);
  return strides;
}

}  // namespace

ChannelOrder InputOrder(const Node& conv) {
  return conv.attributes.Int("planar_input") != 0 ? ChannelOrder::kFirst : ChannelOrder::kLast;
}

absl::StatusOr<ConvGeometry> ResolveFusedConv(const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(ConvGeometry conv,
                         ResolveConv(node.attributes, node.input_shape(kDataInput),
                                     node.input_shape(kWeightsInput), InputOrder(node)));
  if (InputOrder(node) == ChannelOrder::kFirst &&
      (conv.groups != 1 || conv.input_channels > kMostPlanarChannels)) {
    return Invalid("a planar input has ", conv.input_channels, " channels in ", conv.groups,
                   " groups, expected at most ", kMostPlanarChannels, " in one");
  }
  return conv;
}

bool IsPointwiseConv(const Node& conv) {
  const auto all_are = [](std::span<const int64_t> values, int64_t expected) {
    return std::all_of(values.begin(), values.end(), [&](int64_t v) { return v == expected; });
  };
  return all_are(std::span(conv.input_shape(kWeightsInput)).subspan(2), 1) &&
         all_are(conv.attributes.IntList("strides"), 1) &&
         all_are(conv.attributes.IntList("pads"), 0);
}

Window FusedPool(const Node& node, const ConvGeometry& conv) {
  const Ints numbers = node.attributes.IntList("pool");
  Window window;
  window.reserve(conv.window.size());
  for (const WindowAxis& axis : conv.window) {
    const size_t at = 4 * window.size();
    window.push_back(numbers.empty() ? WindowAxis{axis.output, axis.output}
                                     : WindowAxis{.input = axis.output,
                                                  .output = numbers[at],
                                                  .kernel = numbers[at + 1],
                                                  .stride = numbers[at + 2],
                                                  .pad_begin = numbers[at + 3]});
  }
  return window;
}

absl::StatusOr<MatMulGeometry> ResolveFusedMatMul(const Node& node) {
  Shape right = node.input_shape(kWeightsInput);
  if (right.size() > 1 && node.attributes.Int("transB") != 0) {
    std::swap(right[right.size() - 2], right.back());
  }
  const Shape& left = node.input_shape(kDataInput);
  if (node.attributes.Int("matrices_only") != 0 && left.size() != 2) {
    return Invalid("input 0 has shape ", ToString(left), ", expected rank 2");
  }
  return ResolveMatMul(left, right);
}

absl::StatusOr<ConvGeometry> ResolveOverlapAdd(const Node& node) {
  const Shape& input = node.input_shape(0);
  const Ints kernel = node.attributes.IntList("kernel_shape");
  int64_t per_channel = node.attributes.Int("group", 1);
  for (const int64_t extent : kernel) per_channel = SaturatingMultiply(per_channel, extent);
  if (input.empty() || per_channel < 1 || input.back() % per_channel != 0) {
    return Invalid("input ", ToString(input), " does not suit kernel ", ToString(kernel));
  }
  Shape weights = {input.back(), input.back() / per_channel};
  weights.insert(weights.end(), kernel.begin(), kernel.end());
  return ResolveConvTranspose(node.attributes, input, weights, ChannelOrder::kLast);
}

absl::StatusOr<AttentionGeometry> ResolveAttention(const Node& node) {
  Shape shapes[3];
  Ints strides[3];
  for (size_t index = 0; index < 3; ++index) {
    const Shape& stored = node.input_shape(index);
    NNMUX_ASSIGN_OR_RETURN(const Ints order, ReadPermutation(node, index, stored.size()));
    shapes[index] = Permuted(stored, order);
    strides[index] = Permuted(RowMajorStrides(stored), order);
  }
  NNMUX_ASSIGN_OR_RETURN(const MatMulGeometry scores, ResolveMatMul(shapes[0], shapes[1]));
  NNMUX_ASSIGN_OR_RETURN(const MatMulGeometry mixed, ResolveMatMul(scores.output, shapes[2]));
  NNMUX_RETURN_IF_ERROR(CheckShape(ElementType::kFloat32, mixed.output));
  const size_t rank = mixed.output.size();
  NNMUX_ASSIGN_OR_RETURN(const Ints order, ReadPermutation(node, 3, rank));
  const Shape output = Permuted(mixed.output, order);

  const Shape mask = node.input(3) != nullptr ? node.input_shape(3) : Shape{scores.columns};
  const absl::StatusOr<Shape> masked = Broadcast(scores.output, mask);
  if (!masked.ok() || *masked != scores.output || mask.empty() || mask.back() != scores.columns) {
    return Invalid("mask ", ToString(mask), " does not suit scores ", ToString(scores.output));
  }
  return AttentionGeometry{.batch = mixed.batch,
                           .queries = scores.rows,
                           .keys = scores.columns,
                           .depth = scores.depth,
                           .value_depth = mixed.columns,
                           .query_strides = BroadcastStrides(shapes[0], strides[0], rank),
                           .key_strides = BroadcastStrides(shapes[1], strides[1], rank),
                           .value_strides = BroadcastStrides(shapes[2], strides[2], rank),
                           .mask_strides = BroadcastStrides(mask, RowMajorStrides(mask), rank),
                           .output_strides = Permuted(RowMajorStrides(output), Inverse(order)),
                           .output = output};
}

void AddFusedDenseOperators(std::vector<Operator>& operators) {
  using enum AttributeKind;
  const Operator::AttributeSpec activation{"activation", kInt};
  const Operator::AttributeSpec parameters{"activation_parameters", kFloats};
  operators.push_back({.name = kFusedConv,
                       .inputs = {2, 4},
                       .attributes = WindowAttributes({activation,
                                                       parameters,
                                                       {"group", kInt},
                                                       {"planar_input", kInt},
                                                       {"input_leak", kFloat}}),
                       .infer_types = SameTypes,
                       .infer_shapes = FusedConvShape});
  Operator pooled = operators.back();
  pooled.name = kPooledConv;
  pooled.attributes.push_back({"pool", kInts});
  pooled.infer_shapes = PooledConvShape;
  operators.push_back(std::move(pooled));
  operators.push_back(
      {.name = kFusedMatMul,
       .inputs = {2, 4},
       .attributes = {activation, parameters, {"matrices_only", kInt}, {"transB", kInt}},
       .infer_types = SameTypes,
       .infer_shapes = FusedMatMulShape});
  operators.push_back({.name = kOverlapAdd,
                       .inputs = {1, 2},
                       .attributes = WindowAttributes(
                           {{"group", kInt}, {"output_padding", kInts}, {"output_shape", kInts}}),
                       .infer_types = SameTypes,
                       .infer_shapes = OverlapAddShape});
  Operator attention{.name = kAttention,
                     .inputs = {3, 4},
                     .attributes = {{"scale", kFloat}},
                     .infer_types = SameTypes,
                     .infer_shapes = AttentionShape};
  for (const std::string_view name : kAttentionPermutations) {
    attention.attributes.push_back({name, kInts});
  }
  operators.push_back(std::move(attention));
}

}  // namespace nnmux
