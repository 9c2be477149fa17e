// Activations and small powers that exporters spell out.
#include <cmath>
#include <numbers>

#include "graph/rewrite/recognize.h"

namespace nnmux {
namespace {

constexpr double kGeluCubic = 0.044715;
constexpr double kGeluScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

// The other patterns then need to know a square only as x * x.
bool SpellOutSmallPower(Builder& builder, Node& node) {
  Matcher matcher;
  Value* x = node.inputs[0];
  const std::optional<double> exponent = matcher.Number(node.inputs[1]);
  if (!exponent || !matcher.NumbersFit(*x)) return false;
  const double size = std::abs(*exponent);
  if (size != 0.5 && size != 1 && size != 2 && size != 3 && *exponent != 4) return false;
  // Past the square, a power could overflow although its reciprocal does not.
  if (*exponent == -3) return false;
  Value* power = size == 0.5 ? builder.Op("Sqrt", {x}) : size == 1 ? x : builder.Op("Mul", {x, x});
  if (size > 2) power = builder.Op("Mul", {power, size == 3 ? x : power});
  return builder.Replace(node, {*exponent < 0 ? builder.Op("Reciprocal", {power}) : power});
}

// The argument of `op` if `value` is 1 + op(argument).
Value* ArgumentOfOnePlus(Matcher& matcher, const Value* value, std::string_view op) {
  const Value* term = matcher.Plus(value, 1);
  const Node* node = term != nullptr ? term->ProducerIf(op) : nullptr;
  return node != nullptr ? node->inputs[0] : nullptr;
}

// x + 0.044715 x^3
bool IsCubicSum(Matcher& matcher, const Value* value, const Value* x) {
  const Node* add = value->ProducerIf("Add");
  if (add == nullptr || (add->inputs[0] != x && add->inputs[1] != x)) return false;
  return matcher.Factors(add->inputs[add->inputs[0] == x ? 1 : 0]).Is(kGeluCubic, x, 3);
}

// sqrt(2 / pi) times that sum, or times x * (1 + 0.044715 x^2).
bool IsGeluTanhArgument(Matcher& matcher, Value* value, const Value* x) {
  const auto [coefficient, factors] = matcher.Factors(value);
  if (!IsAbout(coefficient, kGeluScale)) return false;
  if (factors.size() == 1) return IsCubicSum(matcher, factors[0], x);
  if (factors.size() != 2 || (factors[0] != x && factors[1] != x)) return false;
  Value* square = matcher.Plus(factors[factors[0] == x ? 1 : 0], 1);
  return square != nullptr && matcher.Factors(square).Is(kGeluCubic, x, 2);
}

// The x of clip(x + 3, 0, 6), or null.
Value* ArgumentOfShiftedRelu6(Matcher& matcher, const Value* value) {
  const Node* clip = value->ProducerIf("Clip");
  if (clip == nullptr || !matcher.IsNumber(clip->input(1), 0) ||
      !matcher.IsNumber(clip->input(2), 6)) {
    return nullptr;
  }
  return matcher.Plus(clip->inputs[0], 3);
}

// The activation that is coefficient * x * gate.
std::optional<NodeSpec> GatedActivation(Matcher& matcher, double coefficient, const Value* x,
                                        const Value* gate) {
  if (IsAbout(coefficient, 0.5)) {
    Value* argument = ArgumentOfOnePlus(matcher, gate, "Erf");
    if (argument != nullptr && matcher.Factors(argument).Is(1 / std::numbers::sqrt2, x, 1)) {
      return NodeSpec{"Gelu"};
    }
    argument = ArgumentOfOnePlus(matcher, gate, "Tanh");
    if (argument != nullptr && IsGeluTanhArgument(matcher, argument, x)) {
      return NodeSpec{"Gelu", {{"approximate", "tanh"}}};
    }
  }
  if (IsAbout(coefficient, 1.0 / 6) && ArgumentOfShiftedRelu6(matcher, gate) == x) {
    return NodeSpec{"HardSwish"};
  }
  const Node* node = gate->producer;
  if (coefficient != 1 || node == nullptr) return std::nullopt;
  if (node->op == "Sigmoid") {
    const Matcher::Product argument = matcher.Factors(node->inputs[0]);
    if (argument.factors.size() != 1 || argument.factors[0] != x) return std::nullopt;
    return NodeSpec{"Swish", {{"alpha", static_cast<float>(argument.coefficient)}}};
  }
  if (node->op == "HardSigmoid" && node->inputs[0] == x &&
      IsAbout(node->attributes.Float("alpha"), 1.0 / 6) &&
      IsAbout(node->attributes.Float("beta", 0.5f), 0.5)) {
    return NodeSpec{"HardSwish"};
  }
  const Node* softplus = node->op == "Tanh" ? node->inputs[0]->ProducerIf("Softplus") : nullptr;
  if (softplus != nullptr && softplus->inputs[0] == x) return NodeSpec{"Mish"};
  return std::nullopt;
}

bool RecognizeActivation(Builder& builder, Node& node) {
  if (node.output()->type != ElementType::kFloat32) return false;
  Matcher matcher;
  const auto [coefficient, factors] = matcher.FactorsOf(node);
  if (factors.size() == 1 && IsAbout(coefficient, 1.0 / 6)) {
    Value* x = ArgumentOfShiftedRelu6(matcher, factors[0]);
    return x != nullptr && matcher.NumbersFit(*x) &&
           builder.Replace(node, {builder.Op("HardSigmoid", {x}, {{"alpha", 1.0f / 6}})});
  }
  for (size_t side = 0; factors.size() == 2 && side < 2; ++side) {
    Value* x = factors[side];
    std::optional<NodeSpec> spec = GatedActivation(matcher, coefficient, x, factors[1 - side]);
    if (spec && matcher.NumbersFit(*x)) {
      return builder.Replace(node, builder.Add(*std::move(spec), {x}, 1));
    }
  }
  return false;
}

}  // namespace

void AddActivationRecognizers(Rules& rules) {
  rules.insert(
      rules.end(),
      {{"Pow", SpellOutSmallPower}, {"Mul", RecognizeActivation}, {"Div", RecognizeActivation}});
}

}  // namespace nnmux
