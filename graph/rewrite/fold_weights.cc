// Folds constant arithmetic into the layer before it, and zero padding into the window after it.
#include <algorithm>
#include <cmath>

#include "graph/growth.h"
#include "graph/ops/dense.h"
#include "graph/ops/movement.h"
#include "graph/rewrite/neutral.h"

namespace nnmux {
namespace {

using Floats = std::vector<float>;

// A Conv, ConvTranspose, Gemm or MatMul with constant float32 weights, whose result has one use.
struct Layer {
  // Weight `index` belongs to this output channel.
  int64_t ChannelOf(int64_t index) const {
    return index / group_size * group_channels + index / run % group_channels;
  }

  const Node* node = nullptr;
  int64_t channels = 0;
  // The output's rank, or the least that it can be, and how many axes follow the channels.
  int64_t rank = 0;
  int64_t trailing_axes = 0;
  // The weights are [group][...][group_channels][run].
  int64_t group_size = 0;
  int64_t group_channels = 0;
  int64_t run = 1;
};

std::optional<Layer> LayerBefore(const Value* value) {
  const Node* node = value->producer;
  if (node == nullptr || !value->HasOneUse() || value->type != ElementType::kFloat32) return {};
  const Tensor* weights = node->constant(1);
  // Each fold makes the weights anew, and can be done without.
  if (weights == nullptr || weights->count() == 0 || !GrowthLimit::HasSpare(weights->byte_size())) {
    return {};
  }
  const Shape& shape = weights->shape();
  const int64_t rank = std::ssize(shape);
  Layer layer{.node = node, .rank = rank, .group_size = weights->count()};
  int64_t channel_axis = 1;
  if (node->op == "Conv" || node->op == "ConvTranspose") {
    if (!CheckConvWeights(node->attributes, shape).ok()) return {};
    layer.trailing_axes = rank - 2;
    if (node->op == "Conv") channel_axis = 0;
    if (node->op == "ConvTranspose") layer.group_size /= node->attributes.Int("group", 1);
  } else if (node->op == "Gemm" && rank == 2 && node->attributes.Float("beta", 1) == 1) {
    if (node->attributes.Int("transB") != 0) channel_axis = 0;
  } else if (node->op == "MatMul" && rank == 2) {
    layer.rank = value->shape ? value->rank() : 1;
  } else {
    return {};
  }
  layer.run = ElementCount(std::span(shape).subspan(channel_axis + 1));
  layer.group_channels = shape[channel_axis];
  layer.channels = weights->count() / layer.group_size * layer.group_channels;
  return layer;
}

std::optional<Floats> ExactlyPerChannel(const Value* value, int64_t channels) {
  if (!value->constant || value->shape != Shape{channels}) return std::nullopt;
  return value->constant->ToFloats();
}

// The values of a constant that is broadcast along everything but the layer's channels.
std::optional<Floats> BroadcastPerChannel(const Value* value, const Layer& layer) {
  if (!value->constant || value->rank() > layer.rank) return std::nullopt;
  if (value->count() == 1) return Floats(layer.channels, value->constant->ToFloats()[0]);
  const int64_t axis = value->rank() - 1 - layer.trailing_axes;
  if (axis < 0 || value->count() != layer.channels || (*value->shape)[axis] != layer.channels) {
    return std::nullopt;
  }
  return value->constant->ToFloats();
}

std::optional<Floats> BiasOf(const Layer& layer) {
  const Value* bias = layer.node->input(2);
  if (bias == nullptr) return Floats(layer.channels);
  return layer.node->op == "Gemm" ? BroadcastPerChannel(bias, layer)
                                  : ExactlyPerChannel(bias, layer.channels);
}

bool AllEqual(const Floats& values, float expected) {
  return std::all_of(values.begin(), values.end(), [&](float value) { return value == expected; });
}

bool AllFinite(const Floats& values) {
  return std::all_of(values.begin(), values.end(),
                     [](float value) { return std::isfinite(value); });
}

Value* ScaledWeights(Builder& builder, const Layer& layer, const Floats& scale) {
  const Tensor& weights = *layer.node->constant(1);
  absl::StatusOr<Tensor> scaled = Tensor::Allocate(ElementType::kFloat32, weights.shape());
  builder.Fail(scaled.status());
  if (!scaled.ok()) return nullptr;
  const float* from = weights.data<float>();
  auto* to = scaled->mutable_data<float>();
  for (int64_t start = 0, count = weights.count(); start < count; start += layer.run) {
    const float factor = scale[layer.ChannelOf(start)];
    for (int64_t at = start; at < start + layer.run; ++at) to[at] = from[at] * factor;
  }
  return builder.Constant(*std::move(scaled));
}

// Replaces `node`, which computes layer * scale + shift for each channel.
bool FoldAffine(Builder& builder, Node& node, const Layer& layer, const Floats& scale,
                const Floats& shift) {
  std::optional<Floats> bias = BiasOf(layer);
  if (!bias || !AllFinite(scale)) return false;
  NodeSpec spec = *layer.node;
  Values inputs = {layer.node->inputs[0], layer.node->inputs[1]};
  if (spec.op != "MatMul" || !AllEqual(shift, 0)) {
    // Only as Gemm can a MatMul have a bias.
    if (spec.op == "MatMul" && layer.rank != 2) return false;
    if (spec.op == "MatMul") spec.op = "Gemm";
    for (int64_t c = 0; c < layer.channels; ++c) (*bias)[c] = (*bias)[c] * scale[c] + shift[c];
    inputs.push_back(builder.Constant(Tensor::Vector(*bias)));
  }
  if (!AllEqual(scale, 1)) inputs[1] = ScaledWeights(builder, layer, scale);
  return builder.Replace(node, builder.Add(std::move(spec), std::move(inputs), 1));
}

bool FoldBatchNorm(Builder& builder, Node& node) {
  const std::optional<Layer> layer = LayerBefore(node.inputs[0]);
  if (!layer || node.outputs.size() != 1 || layer->rank - layer->trailing_axes != 2) return false;
  std::vector<Floats> parameters;
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    std::optional<Floats> values = ExactlyPerChannel(node.inputs[index], layer->channels);
    if (!values) return false;
    parameters.push_back(*std::move(values));
  }
  Floats& scale = parameters[0];
  Floats& shift = parameters[1];
  const Floats& mean = parameters[2];
  const Floats& variance = parameters[3];
  for (int64_t c = 0; c < layer->channels; ++c) {
    scale[c] /= std::sqrt(variance[c] + node.attributes.Float("epsilon", 1e-5f));
    shift[c] -= mean[c] * scale[c];
  }
  return FoldAffine(builder, node, *layer, scale, shift);
}

bool FoldArithmetic(Builder& builder, Node& node) {
  const bool constant_first = node.inputs[0]->constant.has_value();
  const std::optional<Layer> layer = LayerBefore(node.inputs[constant_first ? 1 : 0]);
  if (!layer || (constant_first && node.op == "Div")) return false;
  const std::optional<Floats> operand =
      BroadcastPerChannel(node.inputs[constant_first ? 0 : 1], *layer);
  if (!operand) return false;
  Floats scale(layer->channels, 1);
  Floats shift(layer->channels, 0);
  for (int64_t c = 0; c < layer->channels; ++c) {
    const float value = (*operand)[c];
    if (node.op == "Mul") scale[c] = value;
    if (node.op == "Div") scale[c] = 1 / value;
    if (node.op == "Add") shift[c] = value;
    if (node.op == "Sub") shift[c] = constant_first ? value : -value;
    if (node.op == "Sub" && constant_first) scale[c] = -1;
  }
  return FoldAffine(builder, node, *layer, scale, shift);
}

// (MatMul + bias) * scale, as in a transformer's layer scale. The scale goes ahead of the bias,
// where FoldArithmetic takes it.
bool ScaleBeforeBias(Builder& builder, Node& node) {
  const size_t side = node.constant(0) != nullptr ? 1 : 0;
  const Node* add = node.inputs[side]->ProducerIf("Add");
  if (add == nullptr || !node.inputs[side]->HasOneUse()) return false;
  Value* scale = node.inputs[1 - side];
  Value* bias = add->inputs[add->constant(0) != nullptr ? 0 : 1];
  Value* product = add->inputs[add->constant(0) != nullptr ? 1 : 0];
  const std::optional<Layer> layer = LayerBefore(product);
  if (!layer || !BroadcastPerChannel(bias, *layer)) return false;
  const std::optional<Floats> factors = BroadcastPerChannel(scale, *layer);
  if (!factors || !AllFinite(*factors)) return false;
  return builder.Replace(
      node,
      {builder.Op("Add", {builder.Op("Mul", {product, scale}), builder.Op("Mul", {bias, scale})})});
}

// The zeros that `pad` puts before each of `rank` axes and then after each, or nothing.
Ints ZeroPadding(const Node& pad, int64_t rank) {
  constexpr int64_t kLargest = 1 << 20;
  const bool zeros = pad.input(2) == nullptr || pad.inputs[2]->ScalarConstant() == 0.0;
  if (!zeros || pad.attributes.String("mode", "constant") != "constant" ||
      pad.constant(1) == nullptr || (pad.input(3) != nullptr && pad.constant(3) == nullptr)) {
    return {};
  }
  const Ints amounts = pad.constant(1)->ToInts();
  const absl::StatusOr<Ints> axes =
      DistinctAxes(pad.input(3) != nullptr ? pad.constant(3)->ToInts() : AllAxes(rank), rank);
  if (!axes.ok() || amounts.size() != 2 * axes->size()) return {};
  Ints padding(2 * rank);
  for (size_t index = 0; index < amounts.size(); ++index) {
    if (amounts[index] < 0 || amounts[index] > kLargest) return {};
    padding[(*axes)[index % axes->size()] + (index < axes->size() ? 0 : rank)] = amounts[index];
  }
  return padding;
}

// Moves a zero Pad into the window of `node`, whose input has `rank` and which becomes `spec`.
// Channels-last models have a Transpose between the two.
bool FoldPad(Builder& builder, Node& node, NodeSpec spec, int64_t rank) {
  const Node* transpose = node.inputs[0]->ProducerIf("Transpose");
  const Node* pad = (transpose != nullptr ? transpose : &node)->inputs[0]->ProducerIf("Pad");
  const std::string_view auto_pad = node.attributes.String("auto_pad", "NOTSET");
  if (pad == nullptr || (auto_pad != "NOTSET" && auto_pad != "VALID")) {
    return false;
  }
  const Ints identity = AllAxes(rank);
  const Ints order = transpose != nullptr ? transpose->attributes.IntList("perm") : identity;
  const Ints padding = ZeroPadding(*pad, rank);
  Ints pads = auto_pad == "VALID" ? Ints() : node.attributes.IntList("pads");
  if (rank < 3 || padding.empty() || (!pads.empty() && std::ssize(pads) != 2 * (rank - 2)) ||
      std::any_of(pads.begin(), pads.end(), [](int64_t amount) { return amount < 0; }) ||
      !std::is_permutation(order.begin(), order.end(), identity.begin(), identity.end())) {
    return false;
  }
  pads.resize(2 * (rank - 2));
  for (int64_t side = 0; side < 2; ++side) {
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t amount = padding[side * rank + order[axis]];
      if (axis < 2 && amount != 0) return false;
      if (axis >= 2) pads[side * (rank - 2) + axis - 2] += amount;
    }
  }
  spec.attributes.Erase("auto_pad");
  spec.attributes.Set("pads", pads);
  Values inputs = node.inputs;
  inputs[0] = builder.Transpose(pad->inputs[0], order);
  return builder.Replace(node, builder.Add(std::move(spec), std::move(inputs), 1));
}

bool FoldPadIntoConv(Builder& builder, Node& node) {
  if (!node.inputs[1]->shape) return false;
  return FoldPad(builder, node, node, node.inputs[1]->rank());
}

bool FoldPadIntoAveragePool(Builder& builder, Node& node) {
  const Ints pads = node.attributes.IntList("pads");
  const bool counts_padding =
      node.attributes.Int("count_include_pad") != 0 || pads == Ints(pads.size(), 0);
  const int64_t rank = std::ssize(node.attributes.IntList("kernel_shape")) + 2;
  if (!counts_padding || node.attributes.Int("ceil_mode") != 0 || rank > kMaxRank) return false;
  NodeSpec spec = node;
  spec.attributes.Set("count_include_pad", 1);
  return FoldPad(builder, node, std::move(spec), rank);
}

}  // namespace

void AddWeightFoldingRules(Rules& rules) {
  rules.insert(rules.end(), {{"BatchNormalization", FoldBatchNorm},
                             {"Conv", FoldPadIntoConv},
                             {"Mul", ScaleBeforeBias},
                             {"AveragePool", FoldPadIntoAveragePool}});
  for (const std::string_view op : {"Add", "Sub", "Mul", "Div"}) {
    rules.push_back({op, FoldArithmetic});
  }
}

}  // namespace nnmux
