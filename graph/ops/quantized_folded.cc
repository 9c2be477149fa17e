#include "graph/ops/quantized_folded.h"

#include <algorithm>
#include <cmath>

#include "graph/ops/quantized.h"

namespace nnmux {
namespace {

using enum ElementType;

constexpr AttributeKind kInt = AttributeKind::kInt;

std::vector<Operator::AttributeSpec> FormAttributes(std::vector<Operator::AttributeSpec> extra) {
  extra.push_back({"input_scales", AttributeKind::kFloats, true});
  extra.push_back({"input_zero_points", AttributeKind::kInts, true});
  extra.push_back({"output_scale", AttributeKind::kFloat, true});
  for (const std::string_view name : {"output_type", "output_zero_point", "least", "most"}) {
    extra.push_back({name, kInt, true});
  }
  return extra;
}

ChannelOrder OrderOf(const Node& node) {
  return node.attributes.Int("channels_last") != 0 ? ChannelOrder::kLast : ChannelOrder::kFirst;
}

template <size_t kInputs, bool kMayGiveSums = false>
absl::Status InferFormTypes(Node& node) {
  if (node.attributes.FloatList("input_scales").size() != kInputs ||
      node.attributes.IntList("input_zero_points").size() != kInputs) {
    return Invalid("attributes 'input_scales' and 'input_zero_points' need ", kInputs, " values");
  }
  for (size_t index = 0; index < kInputs; ++index) {
    NNMUX_RETURN_IF_ERROR(ExpectType(node, index, {kInt8, kUint8}));
  }
  const int64_t number = node.attributes.Int("output_type");
  const ElementType type = ElementTypeFromNumber(number).value_or(kUndefined);
  if (!Is8Bit(type) && !(kMayGiveSums && (type == kInt32 || type == kFloat32))) {
    return Invalid("attribute 'output_type' is ", number, ", expected int8 or uint8");
  }
  node.output()->type = type;
  return absl::OkStatus();
}

// Weights are packed before the input's shape is known, so all about them is checked here.
absl::Status InferProductTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR((InferFormTypes<1, true>(node)));
  for (size_t index = kProductWeights; index <= kProductBias; ++index) {
    const Value& input = *node.inputs[index];
    if (!input.constant && !input.packed) return Invalid("input ", index, " must be a constant");
  }
  const Value& weights = *node.inputs[kProductWeights];
  const bool rank_suits =
      node.op == kQuantizedConv ? weights.rank() == 3 || weights.rank() == 4 : weights.rank() == 2;
  if (!rank_suits || !SuitsQuantizedProduct(weights, 0)) {
    return Unsupported("weights of ", Name(weights.type), " ", ToString(*weights.shape),
                       " are not supported");
  }
  const int64_t channels = weights.shape->front();
  if (const int64_t groups = node.attributes.Int("group", 1);
      groups < 1 || channels % groups != 0) {
    return Invalid("attribute 'group' is ", groups, ", expected a divisor of ", channels);
  }
  for (size_t index = kProductWeightScales; index <= kProductBias; ++index) {
    NNMUX_RETURN_IF_ERROR(ExpectPerChannel(node, index, channels));
    NNMUX_RETURN_IF_ERROR(
        ExpectType(node, index, {index == kProductWeightZeroPoints ? kInt32 : kFloat32}));
  }
  if (node.input(kProductZeroPoint) != nullptr && Is8Bit(node.output()->type)) {
    return Invalid("a zero point input needs an int32 or float32 output");
  }
  for (size_t index = kProductFactors; index <= kProductResidual; ++index) {
    NNMUX_RETURN_IF_ERROR(ExpectType(node, index, {kFloat32}));
    if (node.input(index) != nullptr && node.output()->type != kFloat32) {
      return Invalid("input ", index, " needs a float32 output");
    }
  }
  const bool channels_first = node.op == kQuantizedConv && OrderOf(node) == ChannelOrder::kFirst;
  if (channels_first && node.output()->type == kFloat32) {
    return Invalid("a float32 output needs 'channels_last'");
  }
  return ExpectType(node, kProductZeroPoint, {node.inputs[0]->type});
}

absl::Status CheckOptionalInputs(const Node& node) {
  for (size_t index = kProductFactors; index <= kProductResidual; ++index) {
    const Value* operand = node.input(index);
    if (operand != nullptr && !SuitsProductEpilogue(*operand, index, node.output_shape())) {
      return Invalid("input ", index, " has shape ", ToString(*operand->shape),
                     ", which does not suit the output's ", ToString(node.output_shape()));
    }
  }
  const Value* zero_point = node.input(kProductZeroPoint);
  if (zero_point == nullptr || zero_point->count() == 1) return absl::OkStatus();
  return Unsupported("the input's zero point has shape ", ToString(*zero_point->shape),
                     ", expected one element");
}

absl::Status InferWindowShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const ConvGeometry geometry, ResolveQuantizedWindow(node));
  node.output()->shape = geometry.OutputShape(OrderOf(node));
  return CheckOptionalInputs(node);
}

absl::Status InferMatMulShape(Node& node) {
  const Shape& weights = node.input_shape(kProductWeights);
  NNMUX_ASSIGN_OR_RETURN(const MatMulGeometry product,
                         ResolveMatMul(node.input_shape(0), {weights[1], weights[0]}));
  node.output()->shape = product.output;
  return CheckOptionalInputs(node);
}

absl::Status InferBinaryTypes(Node& node) {
  const std::string_view op = node.attributes.String("op");
  if (op != "Add" && op != "Sub" && op != "Mul" && op != "Div") {
    return Invalid("attribute 'op' is ", Quoted(op), ", expected Add, Sub, Mul or Div");
  }
  return InferFormTypes<2>(node);
}

absl::Status InferLookupTypes(Node& node) {
  const Tensor& table = *node.attributes.FindTensor("table");
  if (!Is8Bit(table.type()) || table.count() != 256) {
    return Invalid("attribute 'table' is ", Name(table.type()), " ", ToString(table.shape()),
                   ", expected 256 levels of 8 bits");
  }
  node.output()->type = table.type();
  return ExpectType(node, 0, {kInt8, kUint8});
}

absl::StatusOr<ConvGeometry> ResolvePool(const Node& node) {
  const Shape& input = node.input_shape(0);
  const Ints kernel = node.attributes.IntList("kernel_shape");
  if (kernel.empty() || kernel.size() > 2 || input.size() != kernel.size() + 2) {
    return Invalid("attribute 'kernel_shape' is ", ToString(kernel), ", which does not suit input ",
                   ToString(input));
  }
  const bool last = OrderOf(node) == ChannelOrder::kLast;
  const int64_t channels = last ? input.back() : input[1];
  ConvGeometry pool{.batch = input[0], .input_channels = channels, .output_channels = channels};
  NNMUX_ASSIGN_OR_RETURN(
      pool.window, ResolveWindow(node.attributes,
                                 std::span(input).subspan(last ? 1 : 2, kernel.size()), kernel));
  const auto dilated = [](const WindowAxis& axis) { return axis.dilation != 1; };
  if (pool.taps() > kMostQuantizedTerms || std::ranges::any_of(pool.window, dilated)) {
    return Unsupported("a window that is dilated or has over ", kMostQuantizedTerms,
                       " elements is not supported");
  }
  return pool;
}

// Lowerings cannot count on an evaluator to fold a Transpose.
Tensor TransposedBytes(const Tensor& matrix) {
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  std::vector<std::byte> bytes(matrix.count());
  // A band of rows fills one cache line of each column.
  constexpr int64_t kBand = 64;
  const std::byte* from = matrix.data();
  std::byte* to = bytes.data();
  for (int64_t first = 0; first < rows; first += kBand) {
    const int64_t end = std::min(first + kBand, rows);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < end; ++row) {
        to[column * rows + row] = from[row * columns + column];
      }
    }
  }
  return Tensor::Copy(matrix.type(), {columns, rows}, bytes.data());
}

}  // namespace

int32_t Quantization::Level(float real) const {
  const float level = std::nearbyint(real / scale) + static_cast<float>(zero_point);
  return static_cast<int32_t>(std::clamp<float>(level, lowest(), highest()));
}

QuantizedForm QuantizedForm::Of(const Node& node) {
  const Attributes& attributes = node.attributes;
  const auto narrow = [&](std::string_view name) {
    return static_cast<int32_t>(attributes.Int(name));
  };
  QuantizedForm form{.output = {node.output()->type, attributes.Float("output_scale"),
                                narrow("output_zero_point")},
                     .least = narrow("least"),
                     .most = narrow("most")};
  const std::vector<float> scales = attributes.FloatList("input_scales");
  const Ints zero_points = attributes.IntList("input_zero_points");
  for (size_t index = 0; index < scales.size(); ++index) {
    form.inputs.push_back(
        {node.inputs[index]->type, scales[index], static_cast<int32_t>(zero_points[index])});
  }
  return form;
}

Attributes QuantizedForm::With(Attributes attributes) const {
  std::vector<float> scales;
  Ints zero_points;
  for (const Quantization& input : inputs) {
    scales.push_back(input.scale);
    zero_points.push_back(input.zero_point);
  }
  attributes.Set("input_scales", scales);
  attributes.Set("input_zero_points", zero_points);
  attributes.Set("output_type", static_cast<int64_t>(output.type));
  attributes.Set("output_scale", output.scale);
  attributes.Set("output_zero_point", output.zero_point);
  attributes.Set("least", least);
  attributes.Set("most", most);
  return attributes;
}

Values ProductWeights::Inputs(Builder& builder, Value* input) const {
  Value* by_channel =
      channel_axis == 0 ? levels : builder.Constant(TransposedBytes(*levels->constant));
  return {input, by_channel, builder.Constant(Tensor::Vector(scales)),
          builder.Constant(Tensor::Vector(zero_points)), builder.Constant(Tensor::Vector(bias))};
}

bool SuitsQuantizedProduct(const Value& weights, size_t channel_axis) {
  // Each channel has several numbers of its own, which can be many times the size of its weights.
  constexpr int64_t kMostChannels = 1 << 22;
  return (weights.constant || weights.packed) && Is8Bit(weights.type) &&
         channel_axis < weights.shape->size() && weights.count() > 0 &&
         (*weights.shape)[channel_axis] <= kMostChannels &&
         weights.count() / (*weights.shape)[channel_axis] <= kMostQuantizedTerms;
}

bool SuitsProductEpilogue(const Value& operand, size_t index, const Shape& output) {
  if (index == kProductResidual) return operand.shape == output;
  return operand.count() == 1 || (!output.empty() && operand.count() == output.back() &&
                                  operand.shape->back() == output.back());
}

std::vector<float> ConstantPerChannel(const Value* values, int64_t count) {
  if (values == nullptr) return std::vector<float>(count);
  if (!values->constant || (values->count() != 1 && values->count() != count)) return {};
  std::vector<float> all = values->constant->ToFloats();
  all.resize(count, all.front());
  return all;
}

absl::StatusOr<ConvGeometry> ResolveQuantizedWindow(const Node& node) {
  if (node.op == kQuantizedAveragePool) return ResolvePool(node);
  return ResolveConv(node.attributes, node.input_shape(0), node.input_shape(kProductWeights),
                     OrderOf(node));
}

void AddFoldedQuantizedOperators(std::vector<Operator>& operators) {
  const Operator::AttributeSpec activation{"activation", kInt};
  const Operator::AttributeSpec parameters{"activation_parameters", AttributeKind::kFloats};
  operators.push_back({.name = kQuantizedConv,
                       .inputs = {5, 9},
                       .attributes = FormAttributes(WindowAttributes(
                           {{"group", kInt}, {"channels_last", kInt}, activation, parameters})),
                       .infer_types = InferProductTypes,
                       .infer_shapes = InferWindowShape});
  operators.push_back({.name = kQuantizedMatMul,
                       .inputs = {5, 9},
                       .attributes = FormAttributes({activation, parameters}),
                       .infer_types = InferProductTypes,
                       .infer_shapes = InferMatMulShape});
  operators.push_back({.name = kQuantizedBinary,
                       .inputs = {2},
                       .attributes = FormAttributes({{"op", AttributeKind::kString, true}}),
                       .elementwise = true,
                       .infer_types = InferBinaryTypes,
                       .infer_shapes = BroadcastOfInputs});
  operators.push_back(
      {.name = kQuantizedAveragePool,
       .attributes = FormAttributes(WindowAttributes(
           {{"ceil_mode", kInt}, {"channels_last", kInt}, {"count_include_pad", kInt}})),
       .infer_types = InferFormTypes<1>,
       .infer_shapes = InferWindowShape});
  operators.push_back({.name = kQuantizedLookup,
                       .attributes = {{"table", AttributeKind::kTensor, true}},
                       .elementwise = true,
                       .infer_types = InferLookupTypes,
                       .infer_shapes = ShapeOfFirstInput});
}

}  // namespace nnmux
