// Conversions between floats and levels, and element-wise operators on levels.
#include <algorithm>
#include <cmath>

#include "backends/neuron/lowering.h"
#include "graph/rewrite/quantize.h"

namespace nnmux::neuron {
namespace {

absl::StatusOr<Format> FormatOf(const Node& conversion) {
  if (const std::optional<Format> format = PerTensorQuantization(conversion)) return *format;
  return Unsupported("only weights can have more than one scale");
}

// In whatever shape it has.
Id Levels(Lowering& l, const Value* value, Format format) {
  const std::optional<Id> known = l.Find(value);
  return l.Get(value, known ? l.shape(*known) : FitOrFlatten(*value->shape), format);
}

absl::Status Dequantize(Lowering& l, const Node& node, Format format) {
  const Id levels = Levels(l, node.inputs[0], format);
  return l.Set(node.output(), l.Op(op::kDequantize, {levels}, l.shape(levels), kFloats));
}

absl::Status LowerDequantize(Lowering& l, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const Format format, FormatOf(node));
  return Dequantize(l, node, format);
}

absl::Status LowerCast(Lowering& l, const Node& node) {
  if (!Is8Bit(node.inputs[0]->type) || node.output()->type != ElementType::kFloat32) {
    return Unsupported("it makes ", Name(node.output()->type), ", expected float32");
  }
  return Dequantize(l, node, {node.inputs[0]->type});
}

absl::Status LowerQuantize(Lowering& l, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const Format format, FormatOf(node));
  const Id reals = l.Any(node.inputs[0]);
  return l.Set(node.output(), l.Op(op::kQuantize, {reals}, l.shape(reals), format));
}

absl::Status LowerBinary(Lowering& l, const Node& node) {
  const QuantizedForm form = QuantizedForm::Of(node);
  const std::string_view name = node.attributes.String("op");
  if (name == "Div") return Unsupported("Neuron cannot divide levels");
  if (form.inputs[0].type != form.output.type || form.inputs[1].type != form.output.type) {
    return Unsupported("it mixes int8 and uint8");
  }
  if (name == "Mul" && form.output.scale <= form.inputs[0].scale * form.inputs[1].scale) {
    return Unsupported("its output's scale is ", form.output.scale,
                       ", expected more than the product of its inputs'");
  }
  const OperationKind kind = name == "Add" ? op::kAdd : name == "Sub" ? op::kSub : op::kMul;
  const std::array<Shape, 3> shapes =
      FitBroadcast(node.input_shape(0), node.input_shape(1), node.output_shape());
  const Id left = l.Get(node.inputs[0], shapes[0], form.inputs[0]);
  const Id right = l.Get(node.inputs[1], shapes[1], form.inputs[1]);
  return l.Set(node.output(), WithLimits(l, form, [&](Fuse fuse) {
                 return l.Op(kind, {left, right, l.Int(fuse)}, shapes[2], form.output);
               }));
}

using Function = double (*)(double);

// Whether `table` is `function`, rounded to the nearest level. A tie may have gone either way.
bool IsTableOf(const Tensor& table, Function function, Format input, Format output) {
  constexpr double kHalfAndFloatError = 0.501;
  if (input.type != output.type || table.type() != output.type) return false;
  for (int32_t level = input.lowest(); level <= input.highest(); ++level) {
    const double real = function(double{input.scale} * (level - input.zero_point));
    const double exact = std::clamp<double>(real / output.scale + output.zero_point,
                                            output.lowest(), output.highest());
    if (std::abs(table.DoubleAt(level & 0xFF) - exact) > kHalfAndFloatError) return false;
  }
  return true;
}

// The operation that a table stands for, given the formats of its neighbours.
std::optional<Id> Recognize(Lowering& l, const Tensor& table, Id x, std::optional<Format> wanted) {
  const Format input = l.format(x);
  const Format logistic{input.type, 1.0F / 256, input.lowest()};
  if (IsTableOf(
          table, [](double v) { return 1 / (1 + std::exp(-v)); }, input, logistic)) {
    return l.Op(op::kLogistic, {x}, l.shape(x), logistic);
  }
  const Format tanh{input.type, 1.0F / 128, input.lowest() + 128};
  if (IsTableOf(
          table, [](double v) { return std::tanh(v); }, input, tanh)) {
    return l.Op(op::kTanh, {x}, l.shape(x), tanh);
  }
  const Format output = wanted.value_or(input);
  if (IsTableOf(
          table, [](double v) { return v * std::clamp(v + 3, 0.0, 6.0) / 6; }, input, output)) {
    return l.Op(op::kHardSwish, {x}, l.shape(x), output);
  }
  // Adding zero changes the format, and can clamp.
  static constexpr std::pair<Fuse, Function> kClamps[] = {
      {kFuseNone, [](double v) { return v; }},
      {kFuseRelu, [](double v) { return std::max(v, 0.0); }},
      {kFuseRelu6, [](double v) { return std::clamp(v, 0.0, 6.0); }},
      {kFuseRelu1, [](double v) { return std::clamp(v, -1.0, 1.0); }}};
  for (const auto& [fuse, clamp] : kClamps) {
    if (!IsTableOf(table, clamp, input, output)) continue;
    return l.Op(op::kAdd, {x, l.Element(input.zero_point, input), l.Int(fuse)}, l.shape(x), output);
  }
  return std::nullopt;
}

absl::Status LowerLookup(Lowering& l, const Node& node) {
  const Tensor& table = *node.attributes.FindTensor("table");
  const std::optional<Format> wanted = l.Wanted(node.output());
  Id x = l.Any(node.inputs[0]);
  if (const std::optional<Id> known = Recognize(l, table, x, wanted)) {
    return l.Set(node.output(), *known);
  }
  // Any other table is gathered from, with the lowest level as index 0. Only unsigned levels can be
  // cast to indices directly.
  const Format input = l.format(x);
  const Shape shape = l.shape(x);
  if (input.type == ElementType::kInt8) {
    x = l.Op(op::kDequantize, {l.Relabel(x, {input.type, 1, input.lowest()})}, shape, kFloats);
  }
  std::vector<uint8_t> entries(table.data<uint8_t>(), table.data<uint8_t>() + table.count());
  std::rotate(entries.begin(), entries.begin() - input.lowest(), entries.end());
  const Id source = l.Constant(Tensor::Copy(table.type(), table.shape(), entries.data()),
                               wanted.value_or(Format{table.type()}));
  return l.Set(
      node.output(),
      l.Op(op::kGather, {source, l.Int(0), l.Op(op::kCast, {x}, shape, kIntegers)}, shape));
}

constexpr NodeLowering kLowerings[] = {
    {"Cast", LowerCast, Data::kFloatsOrLevels},
    {"DequantizeLinear", LowerDequantize, Data::kFloatsOrLevels, {1, 2}},
    {"QuantizeLinear", LowerQuantize, Data::kFloatsOrLevels, {1, 2}},
    {kQuantizedBinary, LowerBinary, Data::kFloatsOrLevels},
    {kQuantizedLookup, LowerLookup, Data::kFloatsOrLevels},
};

}  // namespace

std::span<const NodeLowering> QuantizedLowerings() { return kLowerings; }

}  // namespace nnmux::neuron
