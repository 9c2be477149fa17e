#include "graph/rewrite/quantize.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "graph/ops/math.h"
#include "graph/rewrite/neutral.h"

namespace nnmux {
namespace {

// Products and quotients of three such scales are still normal floats.
constexpr double kSmallestScale = 0x1p-40;
constexpr double kLargestScale = 0x1p40;

bool IsOneOf(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}

// The level of a Clip's bound `index`, or nothing if it is not a constant number.
std::optional<int32_t> ClipLevel(const Node& clip, size_t index, const Quantization& output) {
  if (clip.input(index) == nullptr) return index == 1 ? output.lowest() : output.highest();
  const std::optional<double> bound = clip.inputs[index]->ScalarConstant();
  if (!bound || std::isnan(*bound)) return std::nullopt;
  return output.Level(static_cast<float>(*bound));
}

bool FoldBinary(Builder& builder, Node& quantize) {
  std::optional<QuantizedResult> result = FindQuantizedResult(quantize);
  if (!result || !IsOneOf(result->producer->op, {"Add", "Sub", "Mul", "Div"})) return false;
  Values inputs;
  for (const Value* real : result->producer->inputs) {
    const std::optional<QuantizedValue> input = FindLevels(*real);
    if (!input) return false;
    inputs.push_back(input->levels);
    result->form.inputs.push_back(input->quantization);
  }
  const Attributes attributes = result->form.With({{"op", result->producer->op}});
  return builder.Replace(quantize, {builder.Op(kQuantizedBinary, inputs, attributes)});
}

bool SuitsQuantizedPool(const Ints& kernel) {
  int64_t terms = 1;
  for (const int64_t extent : kernel)
    terms = SaturatingMultiply(terms, std::max<int64_t>(extent, 0));
  return (kernel.size() == 1 || kernel.size() == 2) && terms > 0 && terms <= kMostQuantizedTerms;
}

// The axes of a mean whose shapes are known: the two that it keeps and then those that it reduces.
// Empty if it keeps more or fewer.
Ints KeptAndReducedAxes(const Node& mean) {
  const int rank = mean.inputs[0]->rank();
  const std::vector<bool> reduced = ReducedAxes(mean).value_or(std::vector<bool>());
  if (std::count(reduced.begin(), reduced.end(), false) != 2) return {};
  Ints order;
  for (const bool wanted : {false, true}) {
    for (int axis = 0; axis < rank; ++axis) {
      if (reduced[axis] == wanted) order.push_back(axis);
    }
  }
  return order;
}

bool FoldAverage(Builder& builder, Node& quantize) {
  std::optional<QuantizedResult> result = FindQuantizedResult(quantize);
  if (!result) return false;
  const Node& average = *result->producer;
  if (!IsOneOf(average.op, {"AveragePool", "ReduceMean"})) return false;
  const std::optional<QuantizedValue> input = FindLevels(*average.inputs[0]);
  if (!input) return false;
  result->form.inputs = {input->quantization};

  if (average.op == "AveragePool") {
    const Ints dilations = average.attributes.IntList("dilations");
    if (!SuitsQuantizedPool(average.attributes.IntList("kernel_shape")) ||
        std::count(dilations.begin(), dilations.end(), 1) != std::ssize(dilations)) {
      return false;
    }
    return builder.Replace(quantize, {builder.Op(kQuantizedAveragePool, {input->levels},
                                                 result->form.With(average.attributes))});
  }
  const Ints order = average.HasShapes() ? KeptAndReducedAxes(average) : Ints{};
  if (order.empty()) return false;
  const Shape image = Permuted(average.input_shape(0), order);
  const Ints kernel(image.begin() + 2, image.end());
  if (!SuitsQuantizedPool(kernel)) return false;
  Value* pooled = builder.Op(kQuantizedAveragePool, {builder.Transpose(input->levels, order)},
                             result->form.With({{"kernel_shape", kernel}}));
  return builder.Replace(quantize, {builder.Reshape(pooled, average.output_shape())});
}

// Quantises the parts of a Concat instead of the whole, where each becomes a lookup or nothing.
bool QuantizeBeforeConcat(Builder& builder, Node& quantize) {
  const Node* concat = quantize.inputs[0]->ProducerIf("Concat");
  if (concat == nullptr || !concat->output()->HasOneUse() || !PerTensorQuantization(quantize) ||
      !std::ranges::all_of(concat->inputs, [](Value* part) { return !!FindLevels(*part); })) {
    return false;
  }
  Values parts;
  for (Value* part : concat->inputs) {
    Values inputs = quantize.inputs;
    inputs[0] = part;
    parts.push_back(builder.Op(quantize.op, inputs, quantize.attributes));
  }
  return builder.Replace(quantize, {builder.Op("Concat", parts, concat->attributes)});
}

// Whether all that happens to the node's results is to be quantised, by `required` if it is given.
bool IsOnlyQuantized(const Node& node, const std::optional<Quantization>& required = {}) {
  const auto quantizes = [&](const Node* consumer) {
    return consumer->op == "QuantizeLinear" &&
           (!required || PerTensorQuantization(*consumer) == required);
  };
  return std::ranges::all_of(node.outputs, [&](const Value* output) {
    return output->output_uses == 0 && std::ranges::all_of(output->consumers, quantizes);
  });
}

// Whether the node gives the same result on the levels of its input 0 as on their real values.
bool WorksOnLevels(const Node& node, const QuantizedValue& input) {
  if (node.definition->reshapes ||
      IsOneOf(node.op, {"DepthToSpace", "Expand", "Gather", "GatherElements", "GatherND", "Slice",
                        "SpaceToDepth", "Split", "Tile", "Transpose"})) {
    return input.levels->constant || IsOnlyQuantized(node);
  }
  if (node.op == "Pad") {
    return (node.input(2) == nullptr || node.inputs[2]->ScalarConstant() == 0) &&
           IsOnlyQuantized(node);
  }
  if (node.op == "Resize") {
    const Attributes& attributes = node.attributes;
    return attributes.String("mode") != "cubic" && attributes.Int("antialias") == 0 &&
           attributes.String("coordinate_transformation_mode") != "tf_crop_and_resize" &&
           IsOnlyQuantized(node, input.quantization);
  }
  return node.op == "MaxPool" && node.outputs.size() == 1 &&
         IsOnlyQuantized(node, input.quantization);
}

// Moves a DequantizeLinear past a node that only moves or selects, to meet what follows.
bool DequantizeLater(Builder& builder, Node& node) {
  if (node.definition == nullptr || node.input(0) == nullptr) return false;
  const std::optional<QuantizedValue> input = FindLevels(*node.inputs[0]);
  if (!input || !WorksOnLevels(node, *input)) return false;
  Value* zero_point = builder.Scalar(input->quantization.type, input->quantization.zero_point);
  Value* scale = builder.Scalar(ElementType::kFloat32, input->quantization.scale);
  Values inputs = node.inputs;
  inputs[0] = input->levels;
  if (node.op == "Pad") {
    inputs.resize(std::max<size_t>(inputs.size(), 3));
    inputs[2] = zero_point;
  }
  Values results = builder.Add(node, inputs, node.outputs.size());
  for (Value*& result : results) {
    result = builder.Op("DequantizeLinear", {result, scale, zero_point});
  }
  return builder.Replace(node, results);
}

bool FoldDequantizedConstant(Builder& builder, Node& node) {
  if (!std::ranges::all_of(node.inputs, [](const Value* input) { return !!input->constant; })) {
    return false;
  }
  return builder.Replace(node,
                         {builder.Op("nnmux::DequantizeConstant", node.inputs, node.attributes)});
}

}  // namespace

std::optional<Quantization> PerTensorQuantization(const Node& conversion) {
  const ElementType type =
      conversion.op == "QuantizeLinear" ? conversion.output()->type : conversion.inputs[0]->type;
  const std::optional<double> scale = conversion.inputs[1]->ScalarConstant();
  const std::optional<double> zero_point =
      conversion.input(2) != nullptr ? conversion.inputs[2]->ScalarConstant() : 0.0;
  if (!Is8Bit(type) || !zero_point || !(scale >= kSmallestScale && scale <= kLargestScale)) {
    return std::nullopt;
  }
  return Quantization{type, static_cast<float>(*scale), static_cast<int32_t>(*zero_point)};
}

std::optional<QuantizedValue> FindLevels(const Value& real) {
  const Node* dequantize = real.ProducerIf("DequantizeLinear");
  if (dequantize == nullptr) return std::nullopt;
  const std::optional<Quantization> quantization = PerTensorQuantization(*dequantize);
  if (!quantization) return std::nullopt;
  return QuantizedValue{dequantize->inputs[0], *quantization};
}

std::optional<QuantizedResult> FindQuantizedResult(const Node& quantize) {
  const std::optional<Quantization> output = PerTensorQuantization(quantize);
  if (!output) return std::nullopt;
  QuantizedForm form{.output = *output, .least = output->lowest(), .most = output->highest()};
  const Value* real = quantize.inputs[0];
  if (!real->HasOneUse()) return std::nullopt;
  if (const Node* relu = real->ProducerIf("Relu")) {
    form.least = output->zero_point;
    real = relu->inputs[0];
  } else if (const Node* clip = real->ProducerIf("Clip")) {
    const std::optional<int32_t> least = ClipLevel(*clip, 1, *output);
    const std::optional<int32_t> most = ClipLevel(*clip, 2, *output);
    if (!least || !most) return std::nullopt;
    form.least = *least;
    form.most = *most;
    real = clip->inputs[0];
  }
  if (!real->HasOneUse() || real->producer == nullptr) return std::nullopt;
  return QuantizedResult{real->producer, form};
}

void AddQuantizingRules(Rules& rules) {
  for (const auto fold :
       {FoldQuantizedProduct, FoldIntoLookup, FoldBinary, FoldAverage, QuantizeBeforeConcat}) {
    rules.push_back({"QuantizeLinear", fold});
  }
  rules.push_back({kQuantizedLookup, SimplifyLookup});
  rules.push_back({"", DequantizeLater});
}

void AddDequantizingRules(Rules& rules) {
  rules.push_back({"DequantizeLinear", FoldDequantizedConstant});
}

}  // namespace nnmux
