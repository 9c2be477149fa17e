// Convolutions, matrix products and pools, in floats and in levels.
#include <algorithm>
#include <cmath>

#include "backends/neuron/lowering.h"
#include "graph/ops/dense_fused.h"
#include "graph/ops/pooling.h"

namespace nnmux::neuron {
namespace {

// A geometry of exactly two axes, on channels-last images.
struct Image {
  static absl::StatusOr<Image> Of(ConvGeometry geometry) {
    if (geometry.window.size() > 2) {
      return Unsupported("its window has ", geometry.window.size(), " axes, expected 1 or 2");
    }
    geometry.window.insert(geometry.window.begin(), 2 - geometry.window.size(), WindowAxis{});
    return Image{geometry.window[0], geometry.window[1], geometry};
  }

  Shape input() const { return {whole.batch, y.input, x.input, whole.input_channels}; }
  Shape output() const { return {whole.batch, y.output, x.output, whole.output_channels}; }
  Shape kernel(int64_t outputs, int64_t inputs) const {
    return {outputs, y.kernel, x.kernel, inputs};
  }
  bool is_dilated() const { return y.dilation != 1 || x.dilation != 1; }
  bool is_padded() const { return (y.pad_begin | y.pad_end | x.pad_begin | x.pad_end) != 0; }

  WindowAxis y;
  WindowAxis x;
  ConvGeometry whole;
};

// How far the last window reaches past the input.
int64_t Overhang(const WindowAxis& axis) {
  return std::max<int64_t>(
      (axis.output - 1) * axis.stride + axis.span() - axis.input - axis.pad_begin, 0);
}

// Appends the explicit padding and the strides. Each pair begins with the width.
void AppendWindow(Lowering& l, const Image& image, std::vector<Id>& inputs) {
  for (const int64_t number : {image.x.pad_begin, Overhang(image.x), image.y.pad_begin,
                               Overhang(image.y), image.x.stride, image.y.stride}) {
    inputs.push_back(l.Int(number));
  }
}

Id ToChannelsLast(Lowering& l, Id planes, const Shape& image) {
  return l.Reshape(l.Transpose(planes, Permuted(image, {0, 3, 1, 2}), {0, 2, 3, 1}), image);
}

Id ToChannelsFirst(Lowering& l, Id image) {
  return l.Transpose(image, l.shape(image), {0, 3, 1, 2});
}

bool IsDepthwise(const Image& image) {
  return image.whole.groups > 1 && image.whole.groups == image.whole.input_channels;
}

// From [outputs, inputs of a group, height, width] to the order that Convolve() takes.
Id ArrangeFilter(Lowering& l, const Image& image, Id weights) {
  const ConvGeometry& whole = image.whole;
  const Shape stored = {whole.output_channels, whole.input_channels / whole.groups, image.y.kernel,
                        image.x.kernel};
  const Ints order = IsDepthwise(image) ? Ints{1, 2, 3, 0} : Ints{0, 2, 3, 1};
  return l.Reshape(l.Transpose(weights, stored, order), Permuted(stored, order));
}

Id Convolve(Lowering& l, const Image& image, std::vector<Id> inputs, Fuse fuse, Format format) {
  const ConvGeometry& whole = image.whole;
  AppendWindow(l, image, inputs);
  OperationKind kind = op::kConv;
  if (IsDepthwise(image)) {
    kind = op::kDepthwiseConv;
    inputs.push_back(l.Int(whole.output_channels / whole.groups));
  } else if (whole.groups > 1) {
    kind = op::kGroupedConv;
    inputs.push_back(l.Int(whole.groups));
    if (image.is_dilated()) l.Refuse(Unsupported("Neuron cannot dilate a convolution in groups"));
  }
  inputs.push_back(l.Int(fuse));
  if (image.is_dilated()) {
    inputs.insert(inputs.end(), {l.Bool(false), l.Int(image.x.dilation), l.Int(image.y.dilation)});
  } else if (kind.code == op::kGroupedConv.code) {
    inputs.push_back(l.Bool(false));
  }
  return l.Op(kind, std::move(inputs), image.output(), format);
}

// Neuron's products always have a bias.
Id FloatBias(Lowering& l, const Value* bias, int64_t channels) {
  if (bias != nullptr) return l.Get(bias, Shape{channels});
  return l.Filled({channels}, 0, kFloats);
}

absl::Status LowerConv(Lowering& l, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const ConvGeometry geometry, ResolveFusedConv(node));
  NNMUX_ASSIGN_OR_RETURN(const Image image, Image::Of(geometry));
  const std::vector<Id> inputs = {l.Get(node.inputs[0], image.input()),
                                  ArrangeFilter(l, image, l.Any(node.inputs[1])),
                                  FloatBias(l, node.input(2), geometry.output_channels)};
  return l.Set(node.output(), Convolve(l, image, inputs, l.TakeActivation(node), kFloats));
}

absl::Status LowerConvTranspose(Lowering& l, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const ConvGeometry geometry,
                         ResolveConvTranspose(node.attributes, node.input_shape(0),
                                              node.input_shape(1), ChannelOrder::kFirst));
  NNMUX_ASSIGN_OR_RETURN(const Image image, Image::Of(geometry));
  if (geometry.groups != 1 || image.is_dilated()) {
    return Unsupported("Neuron's transposed convolution has no groups and no dilation");
  }
  const Shape stored = {geometry.input_channels, geometry.output_channels, image.y.kernel,
                        image.x.kernel};
  std::vector<Id> inputs = {
      ToChannelsLast(l, l.Any(node.inputs[0]), image.input()),
      l.Reshape(l.Transpose(l.Any(node.inputs[1]), stored, {1, 2, 3, 0}),
                image.kernel(geometry.output_channels, geometry.input_channels)),
      FloatBias(l, node.input(2), geometry.output_channels)};
  for (const WindowAxis& axis : {image.x, image.y}) {
    const int64_t end = (axis.input - 1) * axis.stride + axis.kernel - axis.pad_begin - axis.output;
    if (axis.pad_begin < 0 || end < 0) return Unsupported("its output reaches past its last tap");
    inputs.insert(inputs.end(), {l.Int(axis.pad_begin), l.Int(end)});
  }
  inputs.insert(inputs.end(), {l.Int(image.x.stride), l.Int(image.y.stride),
                               l.Int(l.TakeActivation(node)), l.Bool(false)});
  return l.Set(node.output(), ToChannelsFirst(l, l.Op(op::kTransposeConv, inputs, image.output())));
}

// `weights` has the elements of [columns, depth].
Id FullyConnected(Lowering& l, Id rows, Id weights, const Value* bias, int64_t columns, Fuse fuse) {
  const Shape shape = l.shape(rows);
  return l.Op(
      op::kFullyConnected,
      {rows, l.Reshape(weights, {columns, shape[1]}), FloatBias(l, bias, columns), l.Int(fuse)},
      Shape{shape[0], columns});
}

absl::Status LowerMatMul(Lowering& l, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const MatMulGeometry g,
                         ResolveMatMul(node.input_shape(0), node.input_shape(1)));
  const bool shares_right = ElementCount(g.right_batch) == 1;
  if (!shares_right && g.left_batch != g.right_batch) {
    return Unsupported("Neuron cannot broadcast the batches ", ToString(g.left_batch), " and ",
                       ToString(g.right_batch));
  }
  const int64_t batch = shares_right ? 1 : ElementCount(g.batch);
  const int64_t rows = g.rows * (shares_right ? ElementCount(g.batch) : 1);
  if (shares_right && node.inputs[1]->constant) {
    const Id weights = l.Transpose(l.Any(node.inputs[1]), {g.depth, g.columns}, {1, 0});
    return l.Set(node.output(),
                 FullyConnected(l, l.Get(node.inputs[0], Shape{rows, g.depth}), weights, nullptr,
                                g.columns, l.TakeActivation(node)));
  }
  return l.Set(node.output(), l.Op(op::kBatchMatMul,
                                   {l.Get(node.inputs[0], Shape{batch, rows, g.depth}),
                                    l.Get(node.inputs[1], Shape{batch, g.depth, g.columns}),
                                    l.Bool(false), l.Bool(false)},
                                   Shape{batch, rows, g.columns}));
}

absl::Status LowerGemm(Lowering& l, const Node& node) {
  const auto operand = [&](size_t index, bool transposes) {
    const Ints order = transposes ? Ints{1, 0} : Ints{0, 1};
    return l.Reshape(l.Transpose(l.Any(node.inputs[index]), node.input_shape(index), order),
                     Permuted(node.input_shape(index), order));
  };
  const Id rows = operand(0, node.attributes.Int("transA") != 0);
  const Id weights = operand(1, node.attributes.Int("transB") == 0);
  const int64_t columns = node.output_shape()[1];
  const float alpha = node.attributes.Float("alpha", 1);
  const float beta = node.attributes.Float("beta", 1);
  const Value* bias = beta != 0 ? node.input(2) : nullptr;
  const bool is_plain =
      bias == nullptr ||
      (beta == 1 && (bias->shape == Shape{columns} || bias->shape == Shape{1, columns}));
  if (alpha == 1 && is_plain) {
    return l.Set(node.output(),
                 FullyConnected(l, rows, weights, bias, columns, l.TakeActivation(node)));
  }
  const auto scaled = [&](Id id, float factor) {
    return factor == 1 ? id : l.Op(op::kMul, {id, l.Element(factor), l.Int(kFuseNone)});
  };
  Id result = scaled(FullyConnected(l, rows, weights, nullptr, columns, kFuseNone), alpha);
  if (bias != nullptr) {
    result = l.Op(op::kAdd, {result, scaled(l.Get(bias), beta), l.Int(kFuseNone)});
  }
  return l.Set(node.output(), result);
}

// A quantised product's constants, as Neuron takes them: weights of the input's type, or signed and
// symmetric ones with a scale for each channel, and a bias in units of the sums.
class QuantizedWeights {
 public:
  static absl::StatusOr<QuantizedWeights> Of(const Node& node) {
    QuantizedWeights weights(node);
    const Format input = weights.form.inputs[0];
    if (weights.form.output.type != input.type || node.input(kProductZeroPoint) != nullptr) {
      return Unsupported("it turns ", Name(input.type), " into ", Name(weights.form.output.type),
                         ", expected one type");
    }
    const Tensor& levels = *node.constant(kProductWeights);
    const Ints zero_points = node.constant(kProductWeightZeroPoints)->ToInts();
    const std::vector<float>& scales = weights.scales_;
    const auto is_uniform = [](const auto& values) {
      return std::count(values.begin(), values.end(), values[0]) == std::ssize(values);
    };
    weights.is_per_channel = !is_uniform(scales);
    const ElementType type = weights.is_per_channel ? ElementType::kInt8 : input.type;
    const int32_t shift = Format{type}.lowest() - Format{levels.type()}.lowest();
    weights.format_ = {type, scales[0], static_cast<int32_t>(zero_points[0]) + shift};
    if (!is_uniform(zero_points) || (weights.is_per_channel && weights.format_.zero_point != 0)) {
      return Unsupported("its weights are quantised for each channel but are not symmetric");
    }
    if (shift != 0) {
      std::vector<uint8_t> flipped(levels.data<uint8_t>(), levels.data<uint8_t>() + levels.count());
      for (uint8_t& level : flipped) level ^= 0x80;
      weights.levels_ = Tensor::Copy(type, levels.shape(), flipped.data());
    }
    const std::vector<float> bias = node.constant(kProductBias)->ToFloats();
    for (size_t channel = 0; channel < scales.size(); ++channel) {
      const float unit = input.scale * scales[channel];
      const double units = std::round(double{bias[channel]} / unit);
      if (!(unit > 0 && std::isnormal(unit) && std::abs(units) < 0x1p31)) {
        return Unsupported("channel ", channel, " has a scale of ", scales[channel],
                           " and a bias of ", bias[channel], ", which no int32 stands for");
      }
      weights.bias_.push_back(static_cast<int32_t>(units));
    }
    return weights;
  }

  Id Levels(Lowering& l) const { return l.Constant(levels_, format_); }
  // Gives `filter`, which is Levels() in its final shape, its scales.
  Id Scaled(Lowering& l, Id filter, uint32_t channel_axis) const {
    if (!is_per_channel) return filter;
    l[filter].code = OperandCode::kTensorPerChannel;
    l[filter].format.scale = 0;
    l[filter].channel_scales = scales_;
    l[filter].channel_axis = channel_axis;
    return filter;
  }
  Id Bias(Lowering& l) const {
    const float scale = is_per_channel ? 0 : form.inputs[0].scale * format_.scale;
    return l.Constant(Tensor::Vector(bias_), {ElementType::kInt32, scale, 0});
  }

  QuantizedForm form;
  bool is_per_channel = false;

 private:
  explicit QuantizedWeights(const Node& node)
      : form(QuantizedForm::Of(node)),
        levels_(*node.constant(kProductWeights)),
        scales_(node.constant(kProductWeightScales)->ToFloats()) {}

  Tensor levels_;
  Format format_;
  std::vector<float> scales_;
  std::vector<int32_t> bias_;
};

absl::Status ConvolveLevels(Lowering& l, const Node& node, const Image& image,
                            const QuantizedWeights& weights) {
  const std::vector<Id> inputs = {
      l.Get(node.inputs[0], image.input(), weights.form.inputs[0]),
      weights.Scaled(l, ArrangeFilter(l, image, weights.Levels(l)), IsDepthwise(image) ? 3 : 0),
      weights.Bias(l)};
  return l.Set(node.output(), WithLimits(l, weights.form, [&](Fuse fuse) {
                 return Convolve(l, image, inputs, fuse, weights.form.output);
               }));
}

absl::Status LowerQuantizedConv(Lowering& l, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const ConvGeometry geometry, ResolveQuantizedWindow(node));
  NNMUX_ASSIGN_OR_RETURN(const Image image, Image::Of(geometry));
  NNMUX_ASSIGN_OR_RETURN(const QuantizedWeights weights, QuantizedWeights::Of(node));
  return ConvolveLevels(l, node, image, weights);
}

absl::Status LowerQuantizedMatMul(Lowering& l, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const QuantizedWeights weights, QuantizedWeights::Of(node));
  const int64_t columns = node.input_shape(kProductWeights)[0];
  const int64_t depth = node.input_shape(kProductWeights)[1];
  const int64_t rows = node.output()->count() / columns;
  // Only convolutions take a scale for each channel.
  if (weights.is_per_channel) {
    const Window row = {{.input = rows, .output = rows}};
    return ConvolveLevels(l, node, *Image::Of({1, 1, depth, columns, row}), weights);
  }
  const Id input = l.Get(node.inputs[0], Shape{rows, depth}, weights.form.inputs[0]);
  return l.Set(node.output(), WithLimits(l, weights.form, [&](Fuse fuse) {
                 return l.Op(op::kFullyConnected,
                             {input, weights.Levels(l), weights.Bias(l), l.Int(fuse)},
                             {rows, columns}, weights.form.output);
               }));
}

// Padding counts for nothing in either of Neuron's pools.
Id Pool(Lowering& l, OperationKind kind, const Image& image, Id input, Fuse fuse) {
  for (const WindowAxis& axis : {image.x, image.y}) {
    if (axis.dilation != 1) l.Refuse(Unsupported("Neuron cannot dilate a pool"));
    if (std::max(axis.pad_begin, Overhang(axis)) >= axis.kernel) {
      l.Refuse(Unsupported("a window lies wholly in the padding"));
    }
  }
  std::vector<Id> inputs = {input};
  AppendWindow(l, image, inputs);
  inputs.insert(inputs.end(), {l.Int(image.x.kernel), l.Int(image.y.kernel), l.Int(fuse)});
  return l.Op(kind, std::move(inputs), image.output());
}

// Makes the padding, as real zeros, a part of the image.
Id PadExplicitly(Lowering& l, Image& image, Id input) {
  if (!image.is_padded()) return input;
  const Id pads = l.Reshape(l.IntList({0, 0, image.y.pad_begin, image.y.pad_end, image.x.pad_begin,
                                       image.x.pad_end, 0, 0}),
                            {4, 2});
  for (WindowAxis* axis : {&image.y, &image.x}) {
    axis->input += std::exchange(axis->pad_begin, 0) + std::exchange(axis->pad_end, 0);
  }
  return l.Op(op::kPad, {input, pads}, image.input());
}

absl::Status LowerPool(Lowering& l, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const Window window, PoolWindow(node));
  const Shape& shape = node.input_shape(0);
  NNMUX_ASSIGN_OR_RETURN(Image image, Image::Of({shape[0], 1, shape.back(), shape.back(), window}));
  const bool averages = node.op == kChannelsLastAveragePool;
  Id input = l.Get(node.inputs[0], image.input());
  if (averages && node.attributes.Int("count_include_pad") != 0) {
    input = PadExplicitly(l, image, input);
  }
  return l.Set(node.output(), Pool(l, averages ? op::kAveragePool : op::kMaxPool, image, input,
                                   l.TakeActivation(node)));
}

// Neuron's pool keeps its input's format, and to change it afterwards would round twice. So one
// that changes it is a convolution whose weights are all alike.
absl::Status LowerQuantizedAveragePool(Lowering& l, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(ConvGeometry geometry, ResolveQuantizedWindow(node));
  geometry.groups = geometry.input_channels;
  NNMUX_ASSIGN_OR_RETURN(Image image, Image::Of(geometry));
  const QuantizedForm form = QuantizedForm::Of(node);
  const Format format = form.inputs[0];
  if (format.type != form.output.type) return Unsupported("it changes the levels' type");
  const bool is_last = node.attributes.Int("channels_last") != 0;
  Id input = l.Get(node.inputs[0], std::nullopt, format);
  input = is_last ? l.Reshape(input, image.input()) : ToChannelsLast(l, input, image.input());
  if (node.attributes.Int("count_include_pad") != 0) input = PadExplicitly(l, image, input);
  const bool is_whole =
      (image.y.pad_begin | image.x.pad_begin | Overhang(image.y) | Overhang(image.x)) == 0;
  if (format != form.output && !is_whole) {
    return Unsupported("it changes the scale, and some of its windows are cut short");
  }
  const Id result = WithLimits(l, form, [&](Fuse fuse) {
    if (format == form.output) return Pool(l, op::kAveragePool, image, input, fuse);
    const Format weight{format.type, 1 / static_cast<float>(geometry.taps()), 0};
    const Id ones = l.Filled(image.kernel(1, geometry.groups), 1, weight);
    const Id bias =
        l.Filled({geometry.groups}, 0, {ElementType::kInt32, format.scale * weight.scale, 0});
    return Convolve(l, image, {input, ones, bias}, fuse, form.output);
  });
  return l.Set(node.output(), is_last ? result : ToChannelsFirst(l, result));
}

constexpr NodeLowering kLowerings[] = {
    {"AveragePool", nullptr},
    {"Conv", nullptr},
    {"ConvTranspose", LowerConvTranspose},
    {"Gemm", LowerGemm},
    {"MatMul", LowerMatMul},
    {"MaxPool", nullptr, Data::kFloatsOrLevels},
    {kChannelsLastAveragePool, LowerPool},
    {kChannelsLastMaxPool, LowerPool, Data::kFloatsOrLevels},
    {kFusedConv, LowerConv},
    {kQuantizedAveragePool, LowerQuantizedAveragePool, Data::kFloatsOrLevels},
    {kQuantizedConv, LowerQuantizedConv, Data::kFloatsOrLevels, {1, 2, 3, 4}},
    {kQuantizedMatMul, LowerQuantizedMatMul, Data::kFloatsOrLevels, {1, 2, 3, 4}},
};

}  // namespace

std::span<const NodeLowering> LayerLowerings() { return kLowerings; }

}  // namespace nnmux::neuron
