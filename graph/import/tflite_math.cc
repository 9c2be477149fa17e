// TFLite's element-wise operators, conversions and reductions.
#include <algorithm>

#include "graph/import/tflite_node.h"

namespace nnmux {
namespace {

using enum ElementType;
using enum tflite::Builtin;

Value* OnAllInputs(TfliteNode& node, std::string_view op) {
  Values inputs;
  for (size_t index = 0; index < node.input_count(); ++index) inputs.push_back(node.Real(index));
  return node.Op(op, inputs);
}

// An operator that ONNX has under another name.
Values Same(TfliteNode& node, std::string_view op) {
  return {node.Quantized(OnAllInputs(node, op))};
}

template <typename Options>
Values Arithmetic(TfliteNode& node, std::string_view op) {
  return {node.Quantized(OnAllInputs(node, op), node.options<Options>().activation())};
}

template <int kLow, int kHigh>
Values Clip(TfliteNode& node, std::string_view) {
  Value* x = node.Real(0);
  return {node.Quantized(node.Op("Clip", {x, node.Number(x, kLow), node.Number(x, kHigh)}))};
}

Values NotEqual(TfliteNode& node, std::string_view) {
  return {node.Op("Not", {OnAllInputs(node, "Equal")})};
}

Values Rsqrt(TfliteNode& node, std::string_view) {
  return {node.Quantized(node.Op("Reciprocal", {OnAllInputs(node, "Sqrt")}))};
}

Values SquareOf(TfliteNode& node, std::string_view op) {
  Value* x = OnAllInputs(node, op);
  return {node.Quantized(node.Op("Mul", {x, x}))};
}

// The remainder with the divisor's sign, which is what ONNX's Mod gives for integers.
Value* FloorRemainder(TfliteNode& node, Value* a, Value* b) {
  if (!IsFloat(a->type)) return node.Op("Mod", {a, b});
  Value* remainder = node.Op("Mod", {a, b}, {{"fmod", 1}});
  Value* signs = node.Op("Mul", {node.Op("Sign", {remainder}), node.Op("Sign", {b})});
  return node.Op("Where", {node.Op("Less", {signs, node.Number(a, 0)}),
                           node.Op("Add", {remainder, b}), remainder});
}

Values FloorMod(TfliteNode& node, std::string_view) {
  return {FloorRemainder(node, node.Stored(0), node.Stored(1))};
}

Values FloorDiv(TfliteNode& node, std::string_view) {
  Value* a = node.Stored(0);
  Value* b = node.Stored(1);
  if (IsFloat(a->type)) return {node.Op("Floor", {node.Op("Div", {a, b})})};
  return {node.Op("Div", {node.Op("Sub", {a, FloorRemainder(node, a, b)}), b})};
}

Values LeakyRelu(TfliteNode& node, std::string_view op) {
  const float alpha = node.options<tflite::LeakyReluOptions>().alpha();
  return {node.Quantized(node.Op(op, {node.Real(0)}, {{"alpha", alpha}}))};
}

Values Gelu(TfliteNode& node, std::string_view op) {
  const char* form = node.options<tflite::GeluOptions>().approximate() ? "tanh" : "none";
  return {node.Quantized(node.Op(op, {node.Real(0)}, {{"approximate", form}}))};
}

Values Softmax(TfliteNode& node, std::string_view op) {
  Value* x = node.Real(0);
  if (const float beta = node.options<tflite::SoftmaxOptions>().beta(); beta != 1) {
    x = node.Op("Mul", {x, node.Number(x, beta)});
  }
  return {node.Quantized(node.Op(op, {x}))};
}

Values L2Normalization(TfliteNode& node, std::string_view) {
  constexpr double kSmallestNorm = 1e-6;  // TFLite's.
  Value* x = node.Real(0);
  Value* norm = node.Op("ReduceL2", {x, node.Int64s({-1})});
  norm = node.Op("Max", {norm, node.Number(x, kSmallestNorm)});
  return {node.Quantized(node.Op("Div", {x, norm}),
                         node.options<tflite::L2NormOptions>().activation())};
}

// QUANTIZE and DEQUANTIZE, which also widens float16 weights.
Values Requantize(TfliteNode& node, std::string_view) {
  return {node.Quantized(node.Cast(node.Real(0), kFloat32))};
}

Values Cast(TfliteNode& node, std::string_view) {
  return {node.Cast(node.Stored(0), node.output().type)};
}

// TFLite allows an axis twice, and takes no axes to mean none.
Value* ReducedAxes(TfliteNode& node) {
  if (!node.Stored(1)->constant) return node.Int64List(1);
  Ints axes = node.ConstantInts(1);
  for (int64_t& axis : axes) axis += axis < 0 && axis >= -node.Rank(0) ? node.Rank(0) : 0;
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return node.Int64s(axes);
}

Values Reduce(TfliteNode& node, std::string_view op) {
  const int64_t keep = node.options<tflite::ReducerOptions>().keep_dims() ? 1 : 0;
  return {node.Quantized(node.Op(op, {node.Real(0), ReducedAxes(node)},
                                 {{"keepdims", keep}, {"noop_with_empty_axes", 1}}))};
}

Values ArgExtreme(TfliteNode& node, std::string_view op) {
  Value* places = node.Op(op, {node.Stored(0)}, {{"axis", node.ConstantInt(1)}, {"keepdims", 0}});
  return {node.Cast(places, node.output().type)};
}

Values TopK(TfliteNode& node, std::string_view) {
  const Values best = node.builder().Add({"TopK"}, {node.Stored(0), node.Int64List(1)}, 2);
  return {best[0], node.Cast(best[1], node.output(1).type)};
}

Values CumSum(TfliteNode& node, std::string_view op) {
  const auto& options = node.options<tflite::CumsumOptions>();
  return {node.Quantized(node.Op(
      op, {node.Real(0), node.Int64(1)},
      {{"exclusive", options.exclusive() ? 1 : 0}, {"reverse", options.reverse() ? 1 : 0}}))};
}

constexpr TfliteLowering kLowerings[] = {
    {ABS, Same, "Abs"},
    {ADD, Arithmetic<tflite::AddOptions>, "Add"},
    {ADD_N, Same, "Sum"},
    {ARG_MAX, ArgExtreme, "ArgMax"},
    {ARG_MIN, ArgExtreme, "ArgMin"},
    {CAST, Cast},
    {CEIL, Same, "Ceil"},
    {COS, Same, "Cos"},
    {CUMSUM, CumSum, "CumSum"},
    {DEQUANTIZE, Requantize},
    {DIV, Arithmetic<tflite::DivOptions>, "Div"},
    {ELU, Same, "Elu"},
    {EQUAL, Same, "Equal"},
    {EXP, Same, "Exp"},
    {FLOOR, Same, "Floor"},
    {FLOOR_DIV, FloorDiv},
    {FLOOR_MOD, FloorMod},
    {GELU, Gelu, "Gelu"},
    {GREATER, Same, "Greater"},
    {GREATER_EQUAL, Same, "GreaterOrEqual"},
    {HARD_SWISH, Same, "HardSwish"},
    {L2_NORMALIZATION, L2Normalization},
    {LEAKY_RELU, LeakyRelu, "LeakyRelu"},
    {LESS, Same, "Less"},
    {LESS_EQUAL, Same, "LessOrEqual"},
    {LOG, Same, "Log"},
    {LOG_SOFTMAX, Same, "LogSoftmax"},
    {LOGICAL_AND, Same, "And"},
    {LOGICAL_NOT, Same, "Not"},
    {LOGICAL_OR, Same, "Or"},
    {LOGISTIC, Same, "Sigmoid"},
    {MAXIMUM, Same, "Max"},
    {MEAN, Reduce, "ReduceMean"},
    {MINIMUM, Same, "Min"},
    {MUL, Arithmetic<tflite::MulOptions>, "Mul"},
    {NEG, Same, "Neg"},
    {NOT_EQUAL, NotEqual},
    {POW, Same, "Pow"},
    {PRELU, Same, "PRelu"},
    {QUANTIZE, Requantize},
    {REDUCE_ALL, Reduce, "ReduceMin"},
    {REDUCE_ANY, Reduce, "ReduceMax"},
    {REDUCE_MAX, Reduce, "ReduceMax"},
    {REDUCE_MIN, Reduce, "ReduceMin"},
    {REDUCE_PROD, Reduce, "ReduceProd"},
    {RELU, Same, "Relu"},
    {RELU6, Clip<0, 6>},
    {RELU_0_TO_1, Clip<0, 1>},
    {RELU_N1_TO_1, Clip<-1, 1>},
    {ROUND, Same, "Round"},
    {RSQRT, Rsqrt},
    {SIGN, Same, "Sign"},
    {SIN, Same, "Sin"},
    {SOFTMAX, Softmax, "Softmax"},
    {SQRT, Same, "Sqrt"},
    {SQUARE, SquareOf, "Identity"},
    {SQUARED_DIFFERENCE, SquareOf, "Sub"},
    {SUB, Arithmetic<tflite::SubOptions>, "Sub"},
    {SUM, Reduce, "ReduceSum"},
    {TANH, Same, "Tanh"},
    {TOPK_V2, TopK},
};

}  // namespace

std::span<const TfliteLowering> TfliteMathLowerings() { return kLowerings; }

}  // namespace nnmux
