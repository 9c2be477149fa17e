// Conv and ConvTranspose.
#include <algorithm>

#include "base/checked.h"
#include "graph/ops/dense.h"

namespace nnmux {
namespace {

int64_t Product(const Window& window, int64_t WindowAxis::*extent) {
  int64_t product = 1;
  for (const WindowAxis& axis : window) product = SaturatingMultiply(product, axis.*extent);
  return product;
}

std::span<const int64_t> SpatialExtents(const Shape& image, ChannelOrder order) {
  return std::span(image).subspan(order == ChannelOrder::kFirst ? 2 : 1, image.size() - 2);
}

// Fills in what does not depend on the direction of the convolution.
absl::StatusOr<ConvGeometry> ResolveInput(const Attributes& attributes, const Shape& input,
                                          const Shape& weights, ChannelOrder order) {
  NNMUX_RETURN_IF_ERROR(CheckConvWeights(attributes, weights));
  if (weights.size() != input.size()) {
    return Invalid("input ", ToString(input), " and weights ", ToString(weights),
                   " must have the same rank");
  }
  return ConvGeometry{.batch = input[0],
                      .groups = attributes.Int("group", 1),
                      .input_channels = order == ChannelOrder::kFirst ? input[1] : input.back()};
}

absl::Status ExpectInputChannels(const ConvGeometry& conv, const Shape& weights, int64_t expected) {
  if (conv.input_channels == expected) return absl::OkStatus();
  return Invalid("the input has ", conv.input_channels, " channels, expected ", expected,
                 " for weights ", ToString(weights), " and attribute 'group' ", conv.groups);
}

// Sets the output extent and the padding of a transposed convolution. `wanted` is negative unless
// the node names the extent.
absl::Status ResolveTransposedAxis(std::string_view auto_pad, int64_t output_padding,
                                   int64_t wanted, WindowAxis& axis) {
  const int64_t full = (axis.input - 1) * axis.stride + axis.span() + output_padding;
  if (wanted < 0 && auto_pad.starts_with("SAME")) wanted = axis.input * axis.stride;
  if (wanted >= 0) {
    const int64_t total = std::max<int64_t>(full - wanted, 0);
    axis.pad_begin = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    axis.pad_end = full - wanted - axis.pad_begin;
  }
  axis.output = full - axis.pad_begin - axis.pad_end;
  if (axis.output < 0) {
    return Invalid("attribute 'pads' removes ", axis.pad_begin + axis.pad_end,
                   " from an output extent of ", full);
  }
  return absl::OkStatus();
}

absl::StatusOr<Ints> ReadExtents(const Attributes& attributes, std::string_view name, size_t rank,
                                 int64_t fallback) {
  constexpr int64_t kLargest = int64_t{1} << 30;
  Ints values = attributes.IntList(name);
  if (values.empty()) return Ints(rank, fallback);
  // Some exporters list the batch and the channels too.
  if (name == "output_shape" && values.size() == rank + 2) {
    values.erase(values.begin(), values.begin() + 2);
  }
  const auto in_range = [](int64_t value) { return value >= 0 && value <= kLargest; };
  if (values.size() != rank || !std::all_of(values.begin(), values.end(), in_range)) {
    return Invalid("attribute '", name, "' is ", ToString(values), ", expected ", rank,
                   " values from 0 to ", kLargest);
  }
  return values;
}

absl::Status FloatTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 0,
                                   {ElementType::kFloat32, ElementType::kFloat16,
                                    ElementType::kBfloat16, ElementType::kFloat64}));
  return SameTypes(node);
}

template <auto kResolve>
absl::Status ConvShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(
      const ConvGeometry conv,
      kResolve(node.attributes, node.input_shape(0), node.input_shape(1), ChannelOrder::kFirst));
  NNMUX_RETURN_IF_ERROR(ExpectPerChannel(node, 2, conv.output_channels));
  node.output()->shape = conv.OutputShape(ChannelOrder::kFirst);
  return absl::OkStatus();
}

}  // namespace

Shape ConvGeometry::OutputShape(ChannelOrder order) const {
  Shape shape = {batch};
  for (const WindowAxis& axis : window) shape.push_back(axis.output);
  shape.insert(order == ChannelOrder::kFirst ? shape.begin() + 1 : shape.end(), output_channels);
  return shape;
}

int64_t ConvGeometry::taps() const { return Product(window, &WindowAxis::kernel); }
int64_t ConvGeometry::input_pixels() const { return Product(window, &WindowAxis::input); }
int64_t ConvGeometry::output_pixels() const { return Product(window, &WindowAxis::output); }

absl::Status CheckConvWeights(const Attributes& attributes, const Shape& weights) {
  if (weights.size() < 3) {
    return Invalid("the weights have shape ", ToString(weights), ", expected rank 3 or more");
  }
  const int64_t groups = attributes.Int("group", 1);
  if (groups < 1 || weights[0] % groups != 0 || groups > std::max<int64_t>(weights[0], 1)) {
    return Invalid("attribute 'group' is ", groups, ", expected a divisor of ", weights[0]);
  }
  return absl::OkStatus();
}

absl::StatusOr<ConvGeometry> ResolveConv(const Attributes& attributes, const Shape& input,
                                         const Shape& weights, ChannelOrder order) {
  NNMUX_ASSIGN_OR_RETURN(ConvGeometry conv, ResolveInput(attributes, input, weights, order));
  NNMUX_RETURN_IF_ERROR(
      ExpectInputChannels(conv, weights, SaturatingMultiply(weights[1], conv.groups)));
  conv.output_channels = weights[0];
  NNMUX_ASSIGN_OR_RETURN(conv.window, ResolveWindow(attributes, SpatialExtents(input, order),
                                                    std::span(weights).subspan(2)));
  return conv;
}

absl::StatusOr<ConvGeometry> ResolveConvTranspose(const Attributes& attributes, const Shape& input,
                                                  const Shape& weights, ChannelOrder order) {
  NNMUX_ASSIGN_OR_RETURN(ConvGeometry conv, ResolveInput(attributes, input, weights, order));
  NNMUX_RETURN_IF_ERROR(ExpectInputChannels(conv, weights, weights[0]));
  conv.output_channels = SaturatingMultiply(weights[1], conv.groups);

  // The shared attributes are read against an image that any window fits.
  const size_t rank = input.size() - 2;
  NNMUX_ASSIGN_OR_RETURN(conv.window, ResolveWindow(attributes, Ints(rank, int64_t{1} << 30),
                                                    std::span(weights).subspan(2)));
  NNMUX_ASSIGN_OR_RETURN(const Ints padding, ReadExtents(attributes, "output_padding", rank, 0));
  NNMUX_ASSIGN_OR_RETURN(const Ints wanted, ReadExtents(attributes, "output_shape", rank, -1));
  for (size_t i = 0; i < rank; ++i) {
    conv.window[i].input = SpatialExtents(input, order)[i];
    NNMUX_RETURN_IF_ERROR(ResolveTransposedAxis(attributes.String("auto_pad"), padding[i],
                                                wanted[i], conv.window[i]));
  }
  return conv;
}

absl::Status ExpectPerChannel(const Node& node, size_t index, int64_t channels) {
  if (node.input(index) == nullptr || node.input_shape(index) == Shape{channels}) {
    return absl::OkStatus();
  }
  return Invalid("input ", index, " has shape ", ToString(node.input_shape(index)), ", expected [",
                 channels, "]");
}

void AddConvOperators(std::vector<Operator>& operators) {
  operators.push_back({.name = "Conv",
                       .inputs = {2, 3},
                       .attributes = WindowAttributes({{"group", AttributeKind::kInt}}),
                       .infer_types = FloatTypes,
                       .infer_shapes = ConvShape<ResolveConv>});
  operators.push_back({.name = "ConvTranspose",
                       .inputs = {2, 3},
                       .attributes = WindowAttributes({{"group", AttributeKind::kInt},
                                                       {"output_padding", AttributeKind::kInts},
                                                       {"output_shape", AttributeKind::kInts}}),
                       .infer_types = FloatTypes,
                       .infer_shapes = ConvShape<ResolveConvTranspose>});
}

}  // namespace nnmux
