// Folds convolutions and matrix products whose weights are 8-bit constants.
#include <algorithm>
#include <cmath>

#include "graph/growth.h"
#include "graph/rewrite/quantize.h"

namespace nnmux {
namespace {

// Whether a DequantizeLinear of a constant has one scale, or one for each index along `axis`.
bool IsScaledAlong(const Node& dequantize, size_t axis) {
  if (!dequantize.inputs[0]->constant || !dequantize.HasShapes()) return false;
  if (dequantize.inputs[1]->count() == 1) return true;
  const absl::StatusOr<int> scaled =
      NormalizeAxis(dequantize.attributes.Int("axis", 1), dequantize.input_shape(0).size());
  return dequantize.attributes.Int("block_size") == 0 && scaled.ok() &&
         std::cmp_equal(*scaled, axis);
}

// A bias with a value for each channel, or none if `bias` is not a constant of that kind. It may
// have up to `most_rank` axes, with the channels last.
std::vector<float> RealBias(const Value* bias, int64_t channels, int most_rank) {
  if (bias == nullptr) return ConstantPerChannel(nullptr, channels);
  if (!bias->shape || bias->rank() > most_rank ||
      (bias->rank() > 0 && bias->shape->back() != bias->count())) {
    return {};
  }
  const Node* dequantize = bias->ProducerIf("DequantizeLinear");
  if (dequantize == nullptr) return ConstantPerChannel(bias, channels);
  if (!IsScaledAlong(*dequantize, bias->rank() - 1)) return {};
  std::vector<float> values = ConstantPerChannel(dequantize->inputs[0], channels);
  const std::vector<float> scales = ConstantPerChannel(dequantize->inputs[1], channels);
  const std::vector<float> zero_points = ConstantPerChannel(dequantize->input(2), channels);
  if (scales.empty() || zero_points.empty()) return {};
  for (size_t i = 0; i < values.size(); ++i) values[i] = (values[i] - zero_points[i]) * scales[i];
  return values;
}

// A float product, in the terms that Conv, Gemm and MatMul share.
struct Product {
  const Node* node;
  size_t channel_axis;  // Of the weights.
  const Value* bias;
  float weight_factor = 1;
  float bias_factor = 1;
};

std::optional<Product> FindProduct(const Node& node) {
  const Attributes& attributes = node.attributes;
  if (node.op == "Conv") return Product{&node, 0, node.input(2)};
  if (node.op == "MatMul") return Product{&node, 1, nullptr};
  if (node.op == "Gemm" && attributes.Int("transA") == 0) {
    return Product{&node, attributes.Int("transB") != 0 ? 0U : 1U, node.input(2),
                   attributes.Float("alpha", 1), attributes.Float("beta", 1)};
  }
  if (node.op != "Add") return std::nullopt;
  for (const size_t side : {0, 1}) {
    const Node* matmul = node.inputs[side]->ProducerIf("MatMul");
    if (matmul != nullptr && matmul->output()->HasOneUse()) {
      return Product{matmul, 1, node.inputs[1 - side]};
    }
  }
  return std::nullopt;
}

std::optional<ProductWeights> FindWeights(const Product& product) {
  const Node* dequantize = product.node->inputs[1]->ProducerIf("DequantizeLinear");
  if (dequantize == nullptr || !IsScaledAlong(*dequantize, product.channel_axis)) {
    return std::nullopt;
  }
  Value* levels = dequantize->inputs[0];
  const int rank = levels->rank();
  if (!SuitsQuantizedProduct(*levels, product.channel_axis) ||
      (product.node->op == "Conv" ? rank != 3 && rank != 4 : rank != 2)) {
    return std::nullopt;
  }
  const int64_t channels = (*levels->shape)[product.channel_axis];
  const std::vector<float> zero_points = ConstantPerChannel(dequantize->input(2), channels);
  ProductWeights weights{levels,
                         product.channel_axis,
                         ConstantPerChannel(dequantize->inputs[1], channels),
                         {zero_points.begin(), zero_points.end()},
                         RealBias(product.bias, channels, product.node->op == "Gemm" ? 2 : 1)};
  if (weights.scales.empty() || zero_points.empty() || weights.bias.empty()) return std::nullopt;
  for (float& scale : weights.scales) scale *= product.weight_factor;
  for (float& bias : weights.bias) bias *= product.bias_factor;
  return weights;
}

// Kernels sum in int32, and scale to output levels in float32 without a check for overflow. The
// product stays in float unless that is safe for every input.
bool StaysInRange(const ProductWeights& weights, const QuantizedForm& form) {
  const Tensor& levels = *weights.levels->constant;
  const int64_t channels = std::ssize(weights.scales);
  const int64_t run = weights.channel_axis == 0 ? levels.count() / channels : 1;
  const int flip = levels.type() == ElementType::kInt8 ? 0x80 : 0;
  GrowthLimit::Spend(levels.byte_size());
  std::vector<int32_t> magnitudes(channels);
  const uint8_t* next = levels.data<uint8_t>();
  for (const uint8_t* end = next + levels.count(); next < end;) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int32_t zero_point = weights.zero_points[channel] + flip;
      for (int64_t i = 0; i < run; ++i)
        magnitudes[channel] += std::abs((*next++ ^ flip) - zero_point);
    }
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double largest_sum = 255.0 * magnitudes[channel];
    const double multiplier = std::abs(1.0 * form.inputs[0].scale * weights.scales[channel]);
    const double step = form.output.scale;
    // Past 2^21 steps, a float's rounding of the bias comes near to a step.
    if (!(largest_sum < 0x1p31 && (largest_sum + 1) * multiplier < 0x1p30 * step &&
          std::abs(weights.bias[channel]) < 0x1p21 * step)) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool FoldQuantizedProduct(Builder& builder, Node& quantize) {
  std::optional<QuantizedResult> result = FindQuantizedResult(quantize);
  const std::optional<Product> product = result ? FindProduct(*result->producer) : std::nullopt;
  if (!product) return false;
  const std::optional<QuantizedValue> input = FindLevels(*product->node->inputs[0]);
  std::optional<ProductWeights> weights = FindWeights(*product);
  if (!input || !weights) return false;
  result->form.inputs = {input->quantization};
  if (!StaysInRange(*weights, result->form)) return false;

  const bool is_conv = product->node->op == "Conv";
  const Attributes attributes =
      result->form.With(is_conv ? product->node->attributes : Attributes{});
  return builder.Replace(quantize,
                         {builder.Op(is_conv ? kQuantizedConv : kQuantizedMatMul,
                                     weights->Inputs(builder, input->levels), attributes)});
}

}  // namespace nnmux
