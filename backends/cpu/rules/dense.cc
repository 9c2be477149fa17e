// Lowers convolutions and matrix products to the operators of graph/ops/dense_fused.h.
#include "backends/cpu/rules/dense.h"

#include "backends/cpu/rules/rules.h"
#include "graph/ops/dense_fused.h"

namespace nnmux {
namespace {

// From here on a group fills enough of a vector to be a matrix product of its own.
constexpr int64_t kLeastGroupWidth = 8;

// Repeats each channel of a channels-last image, so that there are `channels`.
Value* RepeatChannels(Builder& builder, Value* image, size_t rank, int64_t times,
                      int64_t channels) {
  Value* repeated = builder.Op(
      "Expand", {builder.Op("Unsqueeze", {image, builder.Int64s({-1})}), builder.Int64s({times})});
  Ints shape(rank, 0);
  shape.back() = channels;
  return builder.Op("Reshape", {repeated, builder.Int64s(shape)});
}

// The weights' shape must be known and checked.
Value* ChannelsLastConv(Builder& builder, Value* image, Value* weights, Value* bias,
                        Attributes attributes) {
  if (!builder.ok()) return image;
  const Shape& shape = *weights->shape;
  const int64_t groups = attributes.Int("group", 1);
  const int64_t multiplier = shape[0] / groups;
  if (groups > 1 && shape[1] == 1 && multiplier > 1 && multiplier < kLeastGroupWidth &&
      shape.size() < kMaxRank) {
    image = RepeatChannels(builder, image, shape.size(), multiplier, shape[0]);
    attributes.Set("group", shape[0]);
  }
  return builder.Op(kFusedConv, {image, weights, bias}, std::move(attributes));
}

// Adapts a lowering that works on channels-last images.
template <Value* (*kBuild)(Builder&, const Node&, Value* image)>
bool BetweenTransposes(Builder& builder, Node& node) {
  if (!node.inputs[kWeightsInput]->shape) return false;
  const Shape& weights = node.input_shape(kWeightsInput);
  builder.Fail(CheckConvWeights(node.attributes, weights));
  if (!builder.ok()) return true;
  const Ints order = ToChannelsLast(weights.size());
  Value* result = kBuild(builder, node, builder.Transpose(node.inputs[kDataInput], order));
  return builder.Replace(node, {builder.Transpose(result, Inverse(order))});
}

Value* BuildConv(Builder& builder, const Node& node, Value* image) {
  return ChannelsLastConv(builder, image, node.inputs[kWeightsInput], node.input(kBiasInput),
                          node.attributes);
}

// A pointwise convolution makes what each input pixel adds through each tap.
Value* BuildConvTranspose(Builder& builder, const Node& node, Value* image) {
  const Shape& shape = node.input_shape(kWeightsInput);
  const int64_t groups = node.attributes.Int("group", 1);
  const Ints kernel(shape.begin() + 2, shape.end());
  const int64_t taps = ElementCount(kernel);
  Attributes attributes = node.attributes;
  if (attributes.IntList("kernel_shape", kernel) != kernel) {
    builder.Fail(Invalid("attribute 'kernel_shape' is ",
                         ToString(attributes.IntList("kernel_shape")), ", expected ",
                         ToString(kernel)));
  }
  attributes.Set("kernel_shape", kernel);

  Value* weights =
      builder.Reshape(node.inputs[kWeightsInput], {groups, shape[0] / groups, shape[1], taps});
  Shape pointwise(shape.size(), 1);
  pointwise[0] = groups * taps * shape[1];
  pointwise[1] = shape[0] / groups;
  weights = builder.Reshape(builder.Transpose(weights, {0, 3, 2, 1}), pointwise);
  Value* products = ChannelsLastConv(builder, image, weights, nullptr, {{"group", groups}});
  return builder.Op(kOverlapAdd, {products, node.input(kBiasInput)}, std::move(attributes));
}

bool LowerMatMul(Builder& builder, Node& node) {
  if (node.output()->type != ElementType::kFloat32) return false;
  return builder.Replace(node, {builder.Op(kFusedMatMul, node.inputs)});
}

Value* Scaled(Builder& builder, Value* value, float factor) {
  return factor == 1 ? value : builder.Op("Mul", {value, builder.Scalar(value->type, factor)});
}

// Before the shapes are known, only the usual form is lowered: its weights are then packed once,
// and it needs no checks that nnmux::MatMul lacks.
bool IsPlainLayer(const Node& gemm) {
  const Tensor* weights = gemm.constant(kWeightsInput);
  if (weights == nullptr || weights->type() != ElementType::kFloat32 ||
      weights->shape().size() != 2) {
    return false;
  }
  const Value* bias = gemm.input(kBiasInput);
  const int64_t columns = weights->shape()[gemm.attributes.Int("transB") != 0 ? 0 : 1];
  return bias == nullptr || bias->shape == Shape{columns} || bias->shape == Shape{1, columns};
}

bool LowerGemm(Builder& builder, Node& node) {
  if (!node.HasShapes() && !IsPlainLayer(node)) return false;
  const ElementType type = node.output()->type;
  const float alpha = node.attributes.Float("alpha", 1);
  const float beta = node.attributes.Float("beta", 1);
  if (!IsFloat(type) && (alpha != 1 || beta != 1)) {
    builder.Fail(
        Unsupported("alpha is ", alpha, " and beta ", beta, ", expected 1 for ", Name(type)));
  }
  Value* left = node.inputs[kDataInput];
  Value* right = node.inputs[kWeightsInput];
  if (node.attributes.Int("transA") != 0) left = builder.Transpose(left, {1, 0});
  const bool scales_weights = right->constant.has_value();
  if (scales_weights) right = Scaled(builder, right, alpha);
  const int64_t transposed = node.attributes.Int("transB");
  Value* result =
      type == ElementType::kFloat32
          ? builder.Op(kFusedMatMul, {left, right}, {{"transB", transposed}, {"matrices_only", 1}})
          : builder.Op("MatMul",
                       {left, transposed != 0 ? builder.Transpose(right, {1, 0}) : right});
  if (!scales_weights) result = Scaled(builder, result, alpha);
  if (Value* bias = node.input(kBiasInput); bias != nullptr && beta != 0) {
    result = builder.Op("Add", {result, Scaled(builder, bias, beta)});
  }
  return builder.Replace(node, {result});
}

}  // namespace

void AddDenseLoweringRules(Rules& rules) {
  rules.insert(rules.end(), {{"Conv", BetweenTransposes<BuildConv>},
                             {"ConvTranspose", BetweenTransposes<BuildConvTranspose>},
                             {"Einsum", LowerEinsum},
                             {"Gemm", LowerGemm},
                             {"MatMul", LowerMatMul}});
}

}  // namespace nnmux
