#include "backends/cpu/rules/images.h"

#include "graph/ops/dense_fused.h"
#include "kernels/spatial/pool_planar.h"

namespace nnmux {
namespace {

// A product for each line reads all the weights again. That costs little if they stay in the
// second-level cache and the line fills a tile, or if the line is long.
bool SuitsProductsOfLines(const Value& image, const Tensor& weights) {
  constexpr int64_t kCachedWeights = 128 << 10;
  constexpr int64_t kTileLine = 6;
  constexpr int64_t kLongLine = 48;
  const bool cached = weights.count() <= kCachedWeights;
  if (!image.shape) return cached;
  return image.rank() == 4 && image.shape->back() >= (cached ? kTileLine : kLongLine);
}

// In a ConvTranspose whose kernel is its stride nothing overlaps: each output line is one input
// line times one row of the kernel.
bool UpsampleByProducts(Builder& builder, Node& node) {
  const Tensor* given = node.constant(kWeightsInput);
  if (given == nullptr || given->type() != ElementType::kFloat32 || given->shape().size() != 4 ||
      given->count() == 0) {
    return false;
  }
  const Shape shape = given->shape();
  const Ints kernel = {shape[2], shape[3]};
  const Attributes& attributes = node.attributes;
  Value* bias = node.input(kBiasInput);
  const bool plain = attributes.Int("group", 1) == 1 && !attributes.Has("output_shape") &&
                     attributes.String("auto_pad", "NOTSET") == "NOTSET" &&
                     attributes.IntList("strides") == kernel &&
                     attributes.IntList("kernel_shape", kernel) == kernel &&
                     attributes.IntList("dilations", {1, 1}) == Ints{1, 1} &&
                     attributes.IntList("output_padding", {0, 0}) == Ints{0, 0} &&
                     attributes.IntList("pads", Ints(4, 0)) == Ints(4, 0) &&
                     (bias == nullptr || bias->shape == Shape{shape[1]});
  if (!plain || !SuitsProductsOfLines(*node.inputs[kDataInput], *given)) return false;

  Value* weights = builder.Reshape(builder.Transpose(node.inputs[kWeightsInput], {2, 0, 3, 1}),
                                   {kernel[0], shape[0], kernel[1] * shape[1]});
  if (bias != nullptr) bias = builder.Op("Tile", {bias, builder.Int64s({kernel[1]})});
  Value* image = builder.Transpose(node.inputs[kDataInput], ToChannelsLast(4));
  Value* lines = builder.Op(kFusedMatMul,
                            {builder.Op("Unsqueeze", {image, builder.Int64s({2})}), weights, bias});
  Value* extents = builder.Op(
      "Mul", {builder.Op("Shape", {image}), builder.Int64s({1, kernel[0], kernel[1], 0})});
  extents = builder.Op("Add", {extents, builder.Int64s({0, 0, 0, shape[1]})});
  Value* result = builder.Op("Reshape", {lines, extents}, {{"allowzero", 1}});
  return builder.Replace(node, {builder.Transpose(result, Inverse(ToChannelsLast(4)))});
}

// A pool that no convolution feeds reads its planes in place. The Transpose moves behind it, where
// it has less to move or meets its inverse.
bool PoolPlanes(Builder& builder, Node& node) {
  const Value& input = *node.inputs[0];
  const Node* transpose = input.ProducerIf("Transpose");
  if (transpose == nullptr || !node.HasShapes() || !input.HasOneUse() ||
      input.type != ElementType::kFloat32) {
    return false;
  }
  const Ints order = ToChannelsLast(input.rank());
  if (transpose->attributes.IntList("perm") != order) return false;
  const absl::StatusOr<PoolGeometry> geometry = PoolGeometry::Of(node);
  if (!geometry.ok() || !SuitsPlanarPool(*geometry)) return false;
  Value* pooled = builder.Op(node.op == kChannelsLastMaxPool ? "MaxPool" : "AveragePool",
                             {transpose->inputs[0]}, node.attributes);
  return builder.Replace(node, {builder.Transpose(pooled, order)});
}

}  // namespace

void AddImageLoweringRules(Rules& rules) { rules.push_back({"ConvTranspose", UpsampleByProducts}); }

void AddImageFusionRules(Rules& rules) {
  rules.push_back({kChannelsLastAveragePool, PoolPlanes});
  rules.push_back({kChannelsLastMaxPool, PoolPlanes});
}

}  // namespace nnmux
