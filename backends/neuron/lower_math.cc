// Element-wise operators, reductions and normalisations, in floats.
#include <cmath>

#include "backends/neuron/lowering.h"
#include "graph/ops/activation.h"
#include "graph/ops/math.h"
#include "graph/ops/movement.h"
#include "graph/rewrite/quantize.h"

namespace nnmux::neuron {
namespace {

// In these `left` has the result's shape.
Id Arithmetic(Lowering& l, OperationKind kind, Id left, Id right) {
  return l.Op(kind, {left, right, l.Int(kFuseNone)});
}
Id Times(Lowering& l, Id left, float factor) {
  return factor == 1 ? left : Arithmetic(l, op::kMul, left, l.Element(factor));
}
Id Plus(Lowering& l, Id left, float term) { return Arithmetic(l, op::kAdd, left, l.Element(term)); }

Id Clamp(Lowering& l, Id x, float least, float most) {
  if (const std::optional<Fuse> code = FuseFor(least, most); code > kFuseNone) {
    return l.Op(code == kFuseRelu ? op::kRelu : code == kFuseRelu6 ? op::kRelu6 : op::kRelu1, {x});
  }
  if (least != -HUGE_VALF) x = l.Op(op::kMaximum, {x, l.Element(least)});
  return most != HUGE_VALF ? l.Op(op::kMinimum, {x, l.Element(most)}) : x;
}

absl::StatusOr<Id> Activate(Lowering& l, Id x, const Activation& activation) {
  using enum Activation::Kind;
  switch (activation.kind) {
    case kClamp:
      return Clamp(l, x, activation.alpha, activation.beta);
    case kGelu:
      return Unsupported("Neuron has no error function");
    case kGeluTanh: {
      // x * (1 + tanh(u)) / 2 is x * sigmoid(2u), where u = sqrt(2 / pi) * (x + 0.044715 x^3).
      constexpr float kTwiceRoot = 1.5957691F;
      const Id square = Arithmetic(l, op::kMul, x, x);
      const Id factor = Plus(l, Times(l, square, 0.044715F * kTwiceRoot), kTwiceRoot);
      return Arithmetic(l, op::kMul, x, l.Op(op::kLogistic, {Arithmetic(l, op::kMul, x, factor)}));
    }
    case kHardSigmoid:
      return Clamp(l, Plus(l, Times(l, x, activation.alpha), activation.beta), 0, 1);
    case kHardSwish:
      return l.Op(op::kHardSwish, {x});
    case kLeakyRelu:
      return l.Op(op::kPrelu, {x, l.Element(activation.alpha)});
    case kSigmoid:
      return l.Op(op::kLogistic, {x});
    case kSwish:
      return Arithmetic(l, op::kMul, x, l.Op(op::kLogistic, {Times(l, x, activation.alpha)}));
    case kTanh:
      break;
  }
  return l.Op(op::kTanh, {x});
}

absl::Status LowerActivation(Lowering& l, const Node& node) {
  Id x = l.Any(node.inputs[0]);
  if (!l.WasTaken(node)) {
    const std::optional<Activation> activation = Activation::OfNode(node);
    if (!activation) return Unsupported("its bounds are not constant numbers");
    NNMUX_ASSIGN_OR_RETURN(x, Activate(l, x, *activation));
  }
  return l.Set(node.output(), x);
}

template <const OperationKind& kKind>
absl::Status LowerUnary(Lowering& l, const Node& node) {
  return l.Set(node.output(), l.Op(kKind, {l.Any(node.inputs[0])}));
}

absl::Status LowerReciprocal(Lowering& l, const Node& node) {
  const Id x = l.Any(node.inputs[0]);
  return l.Set(node.output(), l.Op(op::kDiv, {l.Element(1), x, l.Int(kFuseNone)}, l.shape(x)));
}

absl::Status Binary(Lowering& l, const Node& node, OperationKind kind, bool fuses) {
  if (node.inputs.size() != 2)
    return Unsupported("it has ", node.inputs.size(), " inputs, expected 2");
  const auto [left, right, output] =
      FitBroadcast(node.input_shape(0), node.input_shape(1), node.output_shape());
  std::vector<Id> inputs = {l.Get(node.inputs[0], left), l.Get(node.inputs[1], right)};
  if (fuses) inputs.push_back(l.Int(l.TakeActivation(node)));
  return l.Set(node.output(), l.Op(kind, std::move(inputs), output));
}

template <const OperationKind& kKind, bool kFuses>
absl::Status LowerBinary(Lowering& l, const Node& node) {
  return Binary(l, node, kKind, kFuses);
}

// It keeps the reduced axes.
Id Reduce(Lowering& l, OperationKind kind, Id x, const Ints& axes) {
  Shape shape = l.shape(x);
  for (const int64_t axis : axes) shape[axis] = 1;
  const Id keep = kind.code == op::kMean.code ? l.Int(1) : l.Bool(true);
  return l.Op(kind, {x, l.IntList(axes), keep}, shape);
}

absl::Status Reduction(Lowering& l, const Node& node, OperationKind kind) {
  NNMUX_ASSIGN_OR_RETURN(const std::vector<bool> reduced, ReducedAxes(node));
  Shape kept = node.input_shape(0);
  for (size_t axis = 0; axis < kept.size(); ++axis) kept[axis] = reduced[axis] ? 1 : kept[axis];
  // A reduction undoes a broadcast.
  const auto [input, output, unused] = FitBroadcast(node.input_shape(0), kept, node.input_shape(0));
  Ints axes;
  for (int axis = 0; axis < std::ssize(input); ++axis) {
    if (input[axis] != output[axis]) axes.push_back(axis);
  }
  const Id x = l.Get(node.inputs[0], input);
  return l.Set(node.output(), axes.empty() ? x : Reduce(l, kind, x, axes));
}

template <const OperationKind& kKind>
absl::Status LowerReduction(Lowering& l, const Node& node) {
  return Reduction(l, node, kKind);
}

absl::Status LowerSoftmax(Lowering& l, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const int given, AxisOf(node, -1));
  const auto [shape, axis] = FitAround(node.input_shape(0), given);
  std::vector<Id> inputs = {0, l.Float(1)};
  if (axis != std::ssize(shape) - 1) inputs.push_back(l.Int(axis));

  // Between levels, with the one output format that Neuron has for it, it needs no floats.
  const std::optional<QuantizedValue> levels = FindLevels(*node.inputs[0]);
  const Node* user = node.output()->HasOneUse() ? node.output()->consumers[0] : nullptr;
  if (levels && user != nullptr && user->op == "QuantizeLinear") {
    const Format format{levels->quantization.type, 1.0F / 256, levels->quantization.lowest()};
    if (PerTensorQuantization(*user) == format) {
      inputs[0] = l.Get(levels->levels, shape, levels->quantization);
      return l.Set(user->output(), l.Op(op::kSoftmax, inputs, shape, format));
    }
  }
  inputs[0] = l.Get(node.inputs[0], shape);
  return l.Set(node.output(), l.Op(op::kSoftmax, inputs));
}

absl::Status LowerLayerNorm(Lowering& l, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const int axis, AxisOf(node, -1));
  const AroundAxis around(node.input_shape(0), axis);
  const int64_t width = around.extent * around.inner;
  const Id x = l.Get(node.inputs[0], Shape{around.outer, width});
  const Id centered = Arithmetic(l, op::kSub, x, Reduce(l, op::kMean, x, {1}));
  const Id variance = Reduce(l, op::kMean, Arithmetic(l, op::kMul, centered, centered), {1});
  const float epsilon = node.attributes.Float("epsilon", kDefaultEpsilon);
  Id y = Arithmetic(l, op::kMul, centered, l.Op(op::kRsqrt, {Plus(l, variance, epsilon)}));
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    const auto [whole, operand, unused] =
        FitBroadcast(node.input_shape(0), node.input_shape(index), node.input_shape(0));
    y = Arithmetic(l, index == 1 ? op::kMul : op::kAdd, l.Reshape(y, whole),
                   l.Get(node.inputs[index], operand));
  }
  return l.Set(node.output(), y);
}

constexpr NodeLowering kLowerings[] = {
    {"Abs", LowerUnary<op::kAbs>},
    {"Add", LowerBinary<op::kAdd, true>},
    {"BatchNormalization", nullptr},
    {"Clip", LowerActivation, Data::kFloats, {1, 2}},
    {"Div", LowerBinary<op::kDiv, true>},
    {"Exp", LowerUnary<op::kExp>},
    {"Floor", LowerUnary<op::kFloor>},
    {"Gelu", LowerActivation},
    {"HardSigmoid", LowerActivation},
    {"HardSwish", LowerActivation},
    {"InstanceNormalization", nullptr},
    {"LayerNormalization", LowerLayerNorm},
    {"LeakyRelu", LowerActivation},
    {"Max", LowerBinary<op::kMaximum, false>},
    {"Min", LowerBinary<op::kMinimum, false>},
    {"Mul", LowerBinary<op::kMul, true>},
    {"Neg", LowerUnary<op::kNeg>},
    {"Pow", LowerBinary<op::kPow, false>},
    {"PRelu", LowerBinary<op::kPrelu, false>},
    {"Reciprocal", LowerReciprocal},
    {"ReduceMax", LowerReduction<op::kReduceMax>},
    {"ReduceMean", LowerReduction<op::kMean>},
    {"ReduceMin", LowerReduction<op::kReduceMin>},
    {"ReduceSum", LowerReduction<op::kReduceSum>},
    {"Relu", LowerActivation},
    {"Sigmoid", LowerActivation},
    {"Softmax", LowerSoftmax},
    {"Sqrt", LowerUnary<op::kSqrt>},
    {"Sub", LowerBinary<op::kSub, true>},
    {"Swish", LowerActivation},
    {"Tanh", LowerActivation},
};

}  // namespace

std::span<const NodeLowering> MathLowerings() { return kLowerings; }

}  // namespace nnmux::neuron
