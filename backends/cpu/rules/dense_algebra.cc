// Rewrites that leave a convolution less to multiply, or less to read and write.
#include "backends/cpu/rules/rules.h"
#include "graph/ops/dense_fused.h"
#include "graph/ops/movement.h"
#include "graph/ops/pooling.h"
#include "graph/ops/resize.h"
#include "kernels/dense/kernels.h"

namespace nnmux {
namespace {

// Whether the convolution is one product of its pixels and weights that can still be rewritten.
bool IsPlainPointwise(const Node& conv) {
  return conv.HasShapes() && conv.constant(kWeightsInput) != nullptr &&
         conv.attributes.Int("group", 1) == 1 && InputOrder(conv) == ChannelOrder::kLast &&
         conv.output()->count() > 0 && IsPointwiseConv(conv);
}

int64_t Pixels(const Value* image) { return image->count() / image->shape->back(); }

// The Resize that makes `image`, if it only enlarges, and treats every channel alike with weights
// that add up to 1. It then makes no difference whether channels are mixed before or after.
const Node* EnlargerOf(const Value* image) {
  // With fewer, the products that are saved cost less than enlarging their results.
  constexpr int64_t kLeastChannels = 32;
  const Node* resize = image->ProducerIf("Resize");
  if (resize == nullptr || !image->HasOneUse() || image->shape->back() < kLeastChannels ||
      2 * resize->inputs[0]->count() > image->count()) {
    return nullptr;
  }
  using Coordinates = ResizeOptions::Coordinates;
  const ResizeOptions options = *ReadResizeOptions(resize->attributes);
  const bool plain = options.coordinates != Coordinates::kCrop &&
                     options.coordinates != Coordinates::kTfHalfPixelForNearest &&
                     options.aspect == ResizeOptions::Aspect::kStretch;
  return plain && ResolveResize(*resize)->back().scale == 1 ? resize : nullptr;
}

// What `resize` does, to an image with another number of channels.
Value* ResizeLikewise(Builder& builder, const Node& resize, Value* image) {
  constexpr size_t kSizes = 3;
  if (!builder.ok()) return image;
  Values inputs = resize.inputs;
  inputs[0] = image;
  if (const Tensor* given = resize.constant(kSizes); given != nullptr && given->count() > 0) {
    const Ints axes = *DistinctAxes(resize.attributes.IntList("axes"), image->rank());
    Ints sizes = given->ToInts();
    for (int64_t index = 0; index < std::ssize(sizes); ++index) {
      const int64_t axis = axes.empty() ? index : axes[index];
      if (axis == image->rank() - 1) sizes[index] = image->shape->back();
    }
    inputs[kSizes] = builder.Int64s(sizes);
  }
  return builder.Add(resize, std::move(inputs), 1)[0];
}

// Feature pyramids enlarge an image, often put others beside it, and then mix the channels. The
// enlarged image's share is worked out while it is still small, and becomes the others' residual.
bool MixBeforeEnlarging(Builder& builder, Node& conv) {
  if (!IsPlainPointwise(conv) || conv.input(kResidualInput) != nullptr) return false;
  Value* input = conv.inputs[kDataInput];
  const Node* concat = input->ProducerIf("Concat");
  const bool side_by_side = concat != nullptr && input->HasOneUse() &&
                            (concat->attributes.Int("axis") + 1) % input->rank() == 0;
  Values parts = side_by_side ? concat->inputs : Values{input};
  const auto enlarged = std::find_if(parts.begin(), parts.end(), EnlargerOf);
  if (enlarged == parts.end() || conv.attributes.Has("activation_parameters")) return false;
  const Node& resize = *(*enlarged)->producer;

  int64_t begin = 0;
  for (auto part = parts.begin(); part != enlarged; ++part) begin += (*part)->shape->back();
  const int64_t end = begin + (*enlarged)->shape->back();
  const auto weights = [&](int64_t from, int64_t to) {
    return builder.Op("Slice", {conv.inputs[kWeightsInput], builder.Int64s({from}),
                                builder.Int64s({to}), builder.Int64s({1})});
  };
  Value* small =
      builder.Op(kFusedConv, {resize.inputs[0], weights(begin, end), conv.input(kBiasInput)});
  Value* share = ResizeLikewise(builder, resize, small);
  parts.erase(enlarged);
  if (parts.empty()) return builder.Replace(conv, {share});
  Value* others = parts.size() == 1 ? parts[0] : builder.Op("Concat", parts, concat->attributes);
  Value* other_weights =
      builder.Op("Concat", {weights(0, begin), weights(end, input->shape->back())}, {{"axis", 1}});
  return builder.Replace(conv, {builder.Op(kFusedConv, {others, other_weights, nullptr, share})});
}

// Squeeze-and-excitation scales each channel of a large image. Scaling the weights is less work.
bool ScaleWeightsInstead(Builder& builder, Node& conv) {
  // The weights must then be packed in every run, which costs this many times a pass over them.
  constexpr int64_t kPackingCost = 16;
  const Value* input = conv.inputs[kDataInput];
  const Node* product = input->ProducerIf("Mul");
  if (product == nullptr || !input->HasOneUse() || !IsPlainPointwise(conv) || input->count() == 0 ||
      Pixels(input) < kPackingCost * conv.output_shape().back()) {
    return false;
  }
  const size_t side = product->inputs[0]->shape == input->shape ? 0 : 1;
  Value* image = product->inputs[side];
  Value* scale = product->inputs[1 - side];
  const int64_t channels = input->shape->back();
  if (image->shape != input->shape || scale->rank() == 0 || scale->count() != channels ||
      scale->shape->back() != channels) {
    return false;
  }
  // As a matrix, so that the multiplication runs along whole rows.
  const Shape& shape = conv.input_shape(kWeightsInput);
  Value* matrix = builder.Reshape(conv.inputs[kWeightsInput], {shape[0], channels});
  Values inputs = conv.inputs;
  inputs[kDataInput] = image;
  inputs[kWeightsInput] =
      builder.Reshape(builder.Op("Mul", {matrix, builder.Reshape(scale, {channels})}), shape);
  return builder.Replace(conv, builder.Add(conv, std::move(inputs), 1));
}

// A first layer's output is the largest tensor of its network. Pooled as it is made, it never
// leaves the cache.
bool PoolFirstLayer(Builder& builder, Node& pool) {
  const Node* conv = pool.inputs[0]->ProducerIf(kFusedConv);
  if (conv == nullptr || !pool.HasShapes() || !pool.inputs[0]->HasOneUse() ||
      conv->input(kResidualInput) != nullptr || FirstLayerMethod(*conv) == nullptr) {
    return false;
  }
  Ints numbers;
  const Window window = *PoolWindow(pool);
  for (const WindowAxis& axis : window) {
    const bool windows_meet_image = axis.input > 0 && axis.pad_begin < axis.kernel &&
                                    (axis.output - 1) * axis.stride - axis.pad_begin < axis.input;
    if (axis.kernel > kWidestFusedPool || axis.stride > axis.kernel || axis.dilation != 1 ||
        !windows_meet_image) {
      return false;
    }
    numbers.insert(numbers.end(), {axis.output, axis.kernel, axis.stride, axis.pad_begin});
  }
  NodeSpec spec = *conv;
  spec.op = kPooledConv;
  spec.attributes.Set("pool", numbers);
  const Values inputs = {conv->inputs[kDataInput], conv->inputs[kWeightsInput],
                         conv->input(kBiasInput)};
  return builder.Replace(pool, builder.Add(std::move(spec), inputs, 1));
}

}  // namespace

void AddDenseAlgebraRules(Rules& rules) {
  rules.insert(rules.end(), {{kFusedConv, MixBeforeEnlarging},
                             {kFusedConv, ScaleWeightsInstead},
                             {kChannelsLastMaxPool, PoolFirstLayer}});
}

}  // namespace nnmux
