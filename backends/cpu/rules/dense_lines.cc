// Rewrites for the long 1-D convolutions that make up vocoders and audio codecs.
#include "backends/cpu/rules/rules.h"
#include "graph/ops/dense_fused.h"
#include "kernels/dense/kernels.h"

namespace nnmux {
namespace {

// A ConvTranspose that makes a line `stride` times as long, and whose kernel reaches no further
// than the neighbouring inputs, is a Conv of 3 taps with a set of channels for each of the `stride`
// phases. That can use Winograd's algorithm, and leaves no overlaps to add.
bool UpsampleByPhases(Builder& builder, Node& node) {
  const Tensor* given = node.constant(kWeightsInput);
  const Attributes& attributes = node.attributes;
  const Ints strides = attributes.IntList("strides");
  const Ints pads = attributes.IntList("pads");
  if (given == nullptr || given->shape().size() != 3 || strides.size() != 1 || pads.size() != 2) {
    return false;
  }
  const int64_t inputs = given->shape()[0];
  const int64_t outputs = given->shape()[1];
  const int64_t kernel = given->shape()[2];
  const int64_t stride = strides[0];
  const Value* bias = node.input(kBiasInput);
  const bool plain = attributes.Int("group", 1) == 1 && !attributes.Has("output_shape") &&
                     attributes.String("auto_pad", "NOTSET") == "NOTSET" &&
                     attributes.IntList("dilations", {1}) == Ints{1} &&
                     attributes.IntList("output_padding", {0}) == Ints{0} &&
                     attributes.IntList("kernel_shape", {kernel}) == Ints{kernel} &&
                     (bias == nullptr || bias->shape == Shape{outputs});
  // With a shorter kernel too many of the three taps would be zeros.
  if (!plain || stride < 1 || stride > kernel / 2 || pads[0] < 0 || pads[0] > stride ||
      pads[1] < 0 || pads[1] > stride || pads[0] + pads[1] != kernel - stride ||
      !SuitsLongTiles({stride * outputs, inputs, 3})) {
    return false;
  }

  Value* weights =
      builder.Op("Pad", {node.inputs[kWeightsInput],
                         builder.Int64s({0, 0, stride - pads[0], 0, 0, stride - pads[1]})});
  weights = builder.Op(
      "Gather", {builder.Reshape(weights, {inputs, outputs, 3, stride}), builder.Int64s({2, 1, 0})},
      {{"axis", 2}});
  weights =
      builder.Reshape(builder.Transpose(weights, {3, 1, 0, 2}), {stride * outputs, inputs, 3});
  Value* biases = bias != nullptr
                      ? builder.Op("Tile", {node.inputs[kBiasInput], builder.Int64s({stride})})
                      : nullptr;
  Value* phases = builder.Op(
      kFusedConv, {builder.Transpose(node.inputs[kDataInput], {0, 2, 1}), weights, biases},
      {{"auto_pad", "SAME_UPPER"}});  // Unlike pads of 1, this suits an empty line too.
  Value* shape = builder.Op("Mul", {builder.Op("Shape", {phases}), builder.Int64s({1, stride, 0})});
  shape = builder.Op("Add", {shape, builder.Int64s({0, 0, outputs})});
  Value* line = builder.Op("Reshape", {phases, shape}, {{"allowzero", 1}});
  return builder.Replace(node, {builder.Transpose(line, {0, 2, 1})});
}

// A residual block needs its input both with and without the LeakyRelu, so the layer before cannot
// apply it. The transform of the layer after does so for far less than a pass over memory.
bool FuseInputLeak(Builder& builder, Node& conv) {
  const Node* leaky = conv.inputs[kDataInput]->ProducerIf("LeakyRelu");
  if (leaky == nullptr || conv.attributes.Has("input_leak") || !RunsInLongTiles(conv)) return false;
  const float leak = leaky->attributes.Float("alpha", 0.01f);
  if (!(leak > 0 && leak < 1)) return false;
  NodeSpec spec = conv;
  spec.attributes.Set("input_leak", leak);
  Values inputs = conv.inputs;
  inputs[kDataInput] = leaky->inputs[0];
  return builder.Replace(conv, builder.Add(std::move(spec), std::move(inputs), 1));
}

}  // namespace

void AddLineLoweringRules(Rules& rules) { rules.push_back({"ConvTranspose", UpsampleByPhases}); }

void AddLineFusionRules(Rules& rules) { rules.push_back({kFusedConv, FuseInputLeak}); }

}  // namespace nnmux
