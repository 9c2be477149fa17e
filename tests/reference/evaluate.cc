#include "tests/reference/evaluate.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "tests/reference/dense.h"
#include "tests/reference/math.h"
#include "tests/reference/movement.h"
#include "tests/reference/spatial.h"

namespace nnmux::reference {
namespace {

using Tensors = std::vector<Tensor>;

int Front(int64_t axis, const Tensor& tensor) {
  return static_cast<int>(axis < 0 ? axis + std::ssize(tensor.shape()) : axis);
}

struct Operands {
  double x;
  double y;
  double z;
  double alpha;
};

using ScalarFunction = double (*)(Operands);

ScalarFunction FindElementwise(std::string_view op) {
  static const auto* const kFunctions = new std::map<std::string_view, ScalarFunction>{
      {"Abs", [](Operands o) { return std::abs(o.x); }},
      {"Add", [](Operands o) { return o.x + o.y; }},
      {"Clip", [](Operands o) { return std::clamp(o.x, o.y, o.z); }},
      {"Div", [](Operands o) { return o.x / o.y; }},
      {"Erf", [](Operands o) { return std::erf(o.x); }},
      {"Gelu", [](Operands o) { return o.x * (1 + std::erf(o.x / std::numbers::sqrt2)) / 2; }},
      {"HardSigmoid", [](Operands o) { return std::clamp(0.2 * o.x + 0.5, 0.0, 1.0); }},
      {"HardSwish", [](Operands o) { return o.x * std::clamp(o.x / 6 + 0.5, 0.0, 1.0); }},
      {"LeakyRelu", [](Operands o) { return o.x < 0 ? o.alpha * o.x : o.x; }},
      {"Max", [](Operands o) { return std::max(o.x, o.y); }},
      {"Min", [](Operands o) { return std::min(o.x, o.y); }},
      {"Mul", [](Operands o) { return o.x * o.y; }},
      {"Neg", [](Operands o) { return -o.x; }},
      {"PRelu", [](Operands o) { return o.x < 0 ? o.y * o.x : o.x; }},
      {"Pow", [](Operands o) { return std::pow(o.x, o.y); }},
      {"Relu", [](Operands o) { return std::max(o.x, 0.0); }},
      {"Sigmoid", [](Operands o) { return 1 / (1 + std::exp(-o.x)); }},
      {"Sqrt", [](Operands o) { return std::sqrt(o.x); }},
      {"Sub", [](Operands o) { return o.x - o.y; }},
      {"Tanh", [](Operands o) { return std::tanh(o.x); }}};
  return kFunctions->at(op);
}

Tensor Elementwise(std::string_view op, const Tensors& inputs, double alpha) {
  const ScalarFunction function = FindElementwise(op);
  return MapElements(inputs, ElementType::kFloat32, [&](const Doubles& values) {
    return function({values[0], values[1 % values.size()], values.back(), alpha});
  });
}

Tensor Reduce(bool maximum, const Tensor& input, Ints axes, bool keep_axes = true) {
  for (int64_t& axis : axes) axis = Front(axis, input);
  const Tensor result = ReduceAlong(input, axes, ElementType::kFloat32, [&](const Doubles& values) {
    return maximum ? std::ranges::max(values) : SumOf(values) / static_cast<double>(values.size());
  });
  if (keep_axes) return result;
  Shape shape = result.shape();
  for (const int64_t axis : axes) shape[axis] = -1;
  std::erase(shape, -1);
  return result.Reshaped(shape);
}

Ints SpatialAxes(const Tensor& image) {
  Ints axes(image.shape().size() - 2);
  std::iota(axes.begin(), axes.end(), 2);
  return axes;
}

Tensor Normalize(std::string_view op, Tensors inputs, const Attributes& attributes) {
  const Tensor x = inputs[0];
  for (size_t which = 1; which < inputs.size() && op != "LayerNormalization"; ++which) {
    Shape channels(x.shape().size(), 1);
    channels[1] = x.shape()[1];
    inputs[which] = inputs[which].Reshaped(channels);
  }
  const double epsilon = attributes.Float("epsilon", 1e-5F);
  if (op == "BatchNormalization") {
    return MapElements(inputs, ElementType::kFloat32, [&](const Doubles& values) {
      return (values[0] - values[3]) / std::sqrt(values[4] + epsilon) * values[1] + values[2];
    });
  }
  inputs[0] =
      TransformAlong(x, op == "LayerNormalization" ? Ints{Front(-1, x)} : SpatialAxes(x),
                     [&](Doubles values) { return Standardized(std::move(values), epsilon); });
  return MapElements(inputs, ElementType::kFloat32,
                     [](const Doubles& values) { return values[0] * values[1] + values[2]; });
}

// QuantizeLinear or DequantizeLinear, with a zero point.
Tensor Convert(bool quantize, Tensors inputs, int axis) {
  if (!inputs[1].shape().empty()) {
    Shape along(inputs[0].shape().size(), 1);
    along[axis] = inputs[1].count();
    for (const size_t which : {1, 2}) inputs[which] = inputs[which].Reshaped(along);
  }
  const ElementType type = quantize ? inputs[2].type() : ElementType::kFloat32;
  const double lowest = type == ElementType::kInt8 ? -128 : 0;
  return MapElements(inputs, type, [&](const Doubles& values) {
    if (!quantize) return (values[0] - values[2]) * values[1];
    return std::clamp(std::rint(values[0] / values[1]) + values[2], lowest, lowest + 255);
  });
}

Tensor Reshape(const Tensor& input, Shape shape) {
  std::ranges::replace(shape, -1, input.count() / std::abs(ElementCount(shape)));
  return input.Reshaped(shape);
}

Tensor SliceAlong(const Tensor& input, int axis, int64_t start, int64_t stop, int64_t step) {
  Shape shape = input.shape();
  Ints first(shape.size(), 0);
  Ints steps(shape.size(), 1);
  if (stop < 0) stop += shape[axis];
  first[axis] = start;
  steps[axis] = step;
  shape[axis] = (std::abs(stop - start) - 1) / std::abs(step) + 1;
  return Slice(input, first, steps, shape);
}

Tensors Split(const Tensor& input, const Ints& sizes, int axis) {
  Tensors parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(SliceAlong(input, axis, start, start + size, 1));
    start += size;
  }
  return parts;
}

Tensor EvaluateSingle(std::string_view op, const Tensors& inputs, const Attributes& attributes) {
  const Tensor& x = inputs[0];
  const auto list = [&](size_t which) { return inputs[which].ToInts(); };
  const int axis = Front(attributes.Int("axis", op == "Softmax" ? -1 : 0), x);
  const auto bias = inputs.size() > 2 ? std::optional(inputs[2]) : std::nullopt;
  if (op == "Conv") return Conv(x, inputs[1], bias, attributes);
  if (op == "ConvTranspose") return ConvTranspose(x, inputs[1], bias, attributes);
  if (op == "MatMul") return MatMul(x, inputs[1]);
  if (op == "Gemm") return Gemm(x, inputs[1], bias, attributes);
  if (op == "MaxPool" || op == "AveragePool") return Pool(op, x, attributes)[0];
  if (op == "Resize") return Resize(x, {}, inputs[2].ToFloats(), {}, attributes);
  if (op == "GlobalAveragePool" || op == "GlobalMaxPool")
    return Reduce(op == "GlobalMaxPool", x, SpatialAxes(x));
  if (op == "ReduceMean" || op == "ReduceMax") {
    return Reduce(op == "ReduceMax", x, list(1), attributes.Int("keepdims", 1) != 0);
  }
  if (op.ends_with("Normalization")) return Normalize(op, inputs, attributes);
  if (op == "QuantizeLinear" || op == "DequantizeLinear")
    return Convert(op == "QuantizeLinear", inputs, axis);
  if (op == "Softmax") return TransformAlong(x, {axis}, SoftmaxOf);
  if (op == "Concat") return Concat(inputs, axis);
  if (op == "Gather") return Gather(x, inputs[1], axis);
  if (op == "Pad") return Pad(x, list(1), attributes.String("mode"), inputs[2]);
  if (op == "Reshape") return Reshape(x, list(1));
  if (op == "Slice") return SliceAlong(x, Front(list(3)[0], x), list(1)[0], list(2)[0], list(4)[0]);
  if (op == "Transpose") return Transpose(x, attributes.IntList("perm"));
  return Elementwise(op, inputs, attributes.Float("alpha"));
}

}  // namespace

Tensors Evaluate(std::string_view op, const Tensors& inputs, const Attributes& attributes) {
  if (op != "Split") return {EvaluateSingle(op, inputs, attributes)};
  return Split(inputs[0], inputs[1].ToInts(), Front(attributes.Int("axis"), inputs[0]));
}

}  // namespace nnmux::reference
