// TFLite's convolutions, products, pools and other operators on images.
#include <algorithm>
#include <numeric>

#include "base/checked.h"
#include "graph/import/tflite_node.h"

namespace nnmux {
namespace {

using enum tflite::Builtin;

Ints ToNchw() { return {0, 3, 1, 2}; }

Values StoreImage(TfliteNode& node, Value* real, tflite::Fused activation = tflite::Fused::NONE) {
  return {node.builder().Transpose(node.Quantized(real, activation), ToChannelsLast(4))};
}

bool PadsToSame(TfliteNode& node, tflite::Padding padding) {
  if (padding != tflite::Padding::SAME && padding != tflite::Padding::VALID) {
    node.Fail(Invalid("padding is ", static_cast<int>(padding), ", expected SAME or VALID"));
  }
  return padding == tflite::Padding::SAME;
}

template <typename Options>
Attributes WindowOf(TfliteNode& node, const Options& options) {
  return {{"auto_pad", PadsToSame(node, options.padding()) ? "SAME_UPPER" : "VALID"},
          {"strides", Ints{options.stride_h(), options.stride_w()}}};
}

template <typename Options>
Values Convolve(TfliteNode& node, const Ints& to_oihw, int64_t group) {
  const auto& options = node.options<Options>();
  Attributes attributes = WindowOf(node, options);
  attributes.Set("dilations", Ints{options.dilation_h(), options.dilation_w()});
  attributes.Set("group", group);
  const Values inputs = {node.Real(0, ToNchw()), node.Real(1, to_oihw), node.Bias(2, 0, 1)};
  return StoreImage(node, node.Op("Conv", inputs, attributes), options.activation());
}

// The weights are [out, height, width, in / groups].
Values Conv(TfliteNode& node, std::string_view) {
  const int64_t per_group = std::max<int64_t>(node.Extent(1, 3).value_or(0), 1);
  const int64_t channels = node.Extent(1, 3) ? node.Extent(0, 3).value_or(per_group) : 1;
  return Convolve<tflite::Conv2DOptions>(node, ToNchw(),
                                         std::max<int64_t>(channels / per_group, 1));
}

// The weights are [1, height, width, out]. Some converters leave a stale depth_multiplier.
Values DepthwiseConv(TfliteNode& node, std::string_view) {
  using Options = tflite::DepthwiseConv2DOptions;
  const int64_t multiplier = std::max(node.options<Options>().depth_multiplier(), 1);
  const int64_t channels = node.Extent(0, 3).value_or(node.FixedExtent(1, 3) / multiplier);
  return Convolve<Options>(node, {3, 0, 1, 2}, channels);
}

// The inputs are the output's shape, weights as for Conv, the image and the bias. The padding is
// that of the convolution from the output back to the image.
Values TransposeConv(TfliteNode& node, std::string_view) {
  const auto& options = node.options<tflite::TransposeConvOptions>();
  const Ints shape = node.Stored(0)->constant ? node.ConstantInts(0) : node.output().extents;
  const Ints strides = {options.stride_h(), options.stride_w()};
  if (shape.size() != 4 || strides[0] < 1 || strides[1] < 1) {
    node.Fail(Invalid("the output's shape is ", ToString(shape), " and the strides are ",
                      ToString(strides), ", expected 4 extents and positive strides"));
  } else if (shape[1] < 0 || shape[2] < 0) {
    node.Fail(Unsupported("a dynamic height or width is not supported"));
  }
  Ints pads(4);
  Ints output_padding(2);
  for (size_t axis = 0; axis < 2 && node.ok(); ++axis) {
    const int64_t kernel = node.FixedExtent(1, axis + 1);
    const int64_t output = shape[axis + 1];
    const auto excess = [&](int64_t input) {
      return (input - 1) * strides[axis] + kernel - output;
    };
    if (PadsToSame(node, options.padding())) {
      pads[axis] = std::max<int64_t>(excess(DivideRoundingUp(output, strides[axis])), 0) / 2;
    }
    const int64_t at_end = excess(node.FixedExtent(2, axis + 1)) - pads[axis];
    (at_end >= 0 ? pads[axis + 2] : output_padding[axis]) = std::abs(at_end);
  }
  Value* real = node.Op("ConvTranspose",
                        {node.Real(2, ToNchw()), node.Real(1, {3, 0, 1, 2}), node.Bias(3, 2, 1)},
                        {{"strides", strides}, {"pads", pads}, {"output_padding", output_padding}});
  return StoreImage(node, real, options.activation());
}

// The weights are [out, in], and the input is any number of rows, under any shape.
Values FullyConnected(TfliteNode& node, std::string_view) {
  const auto& options = node.options<tflite::FullyConnectedOptions>();
  if (options.weights_format() != 0) node.Fail(Unsupported("shuffled weights are not supported"));
  const int64_t depth = node.FixedExtent(1, 1);
  const bool is_matrix = node.Rank(0) == 2 && node.Extent(0, 1) == depth;
  Value* input = node.Stored(0);
  Value* rows = is_matrix ? input : node.Op("Reshape", {input, node.Int64s({-1, depth})});
  Value* real = node.Op("Gemm", {node.Dequantized(rows, 0), node.Real(1), node.Bias(2, 0, 1)},
                        {{"transB", 1}});
  Value* result = node.Quantized(real, options.activation());
  if (is_matrix || !options.keep_num_dims()) return {result};
  Value* outer = node.Op("Shape", {input}, {{"end", -1}});
  Value* shape = node.Op("Concat", {outer, node.Int64s({node.FixedExtent(1, 0)})}, {{"axis", 0}});
  return {node.Op("Reshape", {result, shape}, {{"allowzero", 1}})};
}

Values BatchMatMul(TfliteNode& node, std::string_view) {
  const auto operand = [&](size_t index, bool adjoint) {
    if (!adjoint) return node.Real(index);
    Ints permutation(std::max<int64_t>(node.Rank(index), 2));
    std::iota(permutation.begin(), permutation.end(), 0);
    std::reverse(permutation.end() - 2, permutation.end());
    return node.Real(index, permutation);
  };
  const auto& options = node.options<tflite::BatchMatMulOptions>();
  return {node.Quantized(
      node.Op("MatMul", {operand(0, options.adj_x()), operand(1, options.adj_y())}))};
}

Value* Pooled(TfliteNode& node, std::string_view op, Value* image) {
  const auto& options = node.options<tflite::Pool2DOptions>();
  Attributes attributes = WindowOf(node, options);
  attributes.Set("kernel_shape", Ints{options.filter_h(), options.filter_w()});
  return node.Op(op, {image}, attributes);
}

Values Pool(TfliteNode& node, std::string_view op) {
  return StoreImage(node, Pooled(node, op, node.Real(0, ToNchw())),
                    node.options<tflite::Pool2DOptions>().activation());
}

Values L2Pool(TfliteNode& node, std::string_view) {
  Value* image = node.Real(0, ToNchw());
  Value* mean = Pooled(node, "AveragePool", node.Op("Mul", {image, image}));
  return StoreImage(node, node.Op("Sqrt", {mean}),
                    node.options<tflite::Pool2DOptions>().activation());
}

template <typename Options>
Values Resize(TfliteNode& node, std::string_view mode) {
  const auto& options = node.options<Options>();
  if (options.align_corners() && options.half_pixel_centers()) {
    node.Fail(Unsupported("align_corners together with half_pixel_centers is not supported"));
  }
  const std::string coordinates = options.align_corners()        ? "align_corners"
                                  : options.half_pixel_centers() ? "half_pixel"
                                                                 : "asymmetric";
  return {node.Quantized(
      node.Op("Resize", {node.Real(0), nullptr, nullptr, node.Int64List(1)},
              {{"axes", Ints{1, 2}},
               {"mode", std::string(mode)},
               {"coordinate_transformation_mode", coordinates},
               {"nearest_mode", coordinates == "asymmetric" ? "floor" : "round_prefer_ceil"}}))};
}

Values LocalResponseNormalization(TfliteNode& node, std::string_view) {
  const auto& options = node.options<tflite::LocalResponseNormalizationOptions>();
  const int64_t size = int64_t{2} * options.radius() + 1;
  // ONNX divides alpha by the size.
  return StoreImage(node, node.Op("LRN", {node.Real(0, ToNchw())},
                                  {{"size", size},
                                   {"alpha", options.alpha() * static_cast<float>(size)},
                                   {"beta", options.beta()},
                                   {"bias", options.bias()}}));
}

template <typename Options>
Values MoveBlocks(TfliteNode& node, std::string_view op) {
  Value* moved = node.Op(op, {node.builder().Transpose(node.Stored(0), ToNchw())},
                         {{"blocksize", node.options<Options>().block_size()}});
  return {node.builder().Transpose(moved, ToChannelsLast(4))};
}

constexpr TfliteLowering kLowerings[] = {
    {AVERAGE_POOL_2D, Pool, "AveragePool"},
    {BATCH_MATMUL, BatchMatMul},
    {CONV_2D, Conv},
    {DEPTH_TO_SPACE, MoveBlocks<tflite::DepthToSpaceOptions>, "DepthToSpace"},
    {DEPTHWISE_CONV_2D, DepthwiseConv},
    {FULLY_CONNECTED, FullyConnected},
    {L2_POOL_2D, L2Pool},
    {LOCAL_RESPONSE_NORMALIZATION, LocalResponseNormalization},
    {MAX_POOL_2D, Pool, "MaxPool"},
    {RESIZE_BILINEAR, Resize<tflite::ResizeBilinearOptions>, "linear"},
    {RESIZE_NEAREST_NEIGHBOR, Resize<tflite::ResizeNearestNeighborOptions>, "nearest"},
    {SPACE_TO_DEPTH, MoveBlocks<tflite::SpaceToDepthOptions>, "SpaceToDepth"},
    {TRANSPOSE_CONV, TransposeConv},
};

}  // namespace

std::span<const TfliteLowering> TfliteLayerLowerings() { return kLowerings; }

}  // namespace nnmux
