// Layer norm, RMS norm and softmax as exporters spell them out.
#include <algorithm>
#include <limits>

#include "graph/operator.h"
#include "graph/rewrite/recognize.h"

namespace nnmux {
namespace {

// A reduction whose result broadcasts back along the axes that it reduced.
struct Statistic {
  bool operator==(const Statistic&) const = default;

  Value* of;
  Ints axes;  // Sorted, and counted from the end once the rank is known.
};

// JAX guards its maxima with Max(-infinity, ...).
const Value* WithoutNeutralMax(const Value* value) {
  const Node* max = value->ProducerIf("Max");
  for (size_t side = 0; max != nullptr && side < 2; ++side) {
    if (max->inputs[side]->ScalarConstant() == -std::numeric_limits<double>::infinity() &&
        max->inputs[side]->rank() == 0) {
      return max->inputs[1 - side];
    }
  }
  return value;
}

// Either the reduction keeps its axes, or a reshape puts them back.
std::optional<Statistic> StatisticIf(const Value* value, std::string_view op) {
  const Node* maker = value->producer;
  const bool reshaped =
      maker != nullptr && maker->definition != nullptr && maker->definition->reshapes;
  const Node* reduce = WithoutNeutralMax(reshaped ? maker->inputs[0] : value)->ProducerIf(op);
  if (reduce == nullptr || reduce->constant(1) == nullptr || reduce->inputs[1]->count() == 0 ||
      reduce->inputs[1]->count() > kMaxRank) {
    return std::nullopt;
  }
  Statistic statistic = {reduce->inputs[0], reduce->constant(1)->ToInts()};
  if (reduce->HasShapes()) {
    Shape kept = reduce->input_shape(0);
    for (int64_t& axis : statistic.axes) {
      if (axis >= 0) axis -= std::ssize(kept);
      kept.end()[axis] = 1;
    }
    if (value->shape != kept) return std::nullopt;
  } else if (reshaped || reduce->attributes.Int("keepdims", 1) == 0) {
    return std::nullopt;
  }
  std::sort(statistic.axes.begin(), statistic.axes.end());
  return statistic;
}

bool AreTrailing(const Ints& axes) {
  for (int64_t index = 0; index < std::ssize(axes); ++index) {
    if (axes[index] != index - std::ssize(axes)) return false;
  }
  return true;
}

// The x of x - op(x) along `axes`, or null.
Value* Uncentered(const Value* value, std::string_view op, const Ints& axes) {
  const Node* sub = value->ProducerIf("Sub");
  if (sub == nullptr) return nullptr;
  return StatisticIf(sub->inputs[1], op) == Statistic{sub->inputs[0], axes} ? sub->inputs[0]
                                                                            : nullptr;
}

// Replaces `node`, which is numerator / deviation, if that is sqrt(mean(numerator^2) + epsilon).
bool ReplaceByNorm(Builder& builder, Node& node, Matcher& matcher, Value* numerator,
                   const Value* deviation) {
  const Node* root = deviation->ProducerIf("Sqrt");
  if (root == nullptr) return false;
  const std::optional<Matcher::Offset> padded = matcher.PlusNumber(root->inputs[0]);
  if (!padded) return false;
  const std::optional<Statistic> mean = StatisticIf(padded->operand, "ReduceMean");
  if (!mean || !AreTrailing(mean->axes)) return false;
  const Node* square = mean->of->ProducerIf("Mul");
  if (square == nullptr || square->inputs[0] != square->inputs[1]) return false;
  // Some exporters subtract the mean twice, once for each use.
  Value* x = Uncentered(numerator, "ReduceMean", mean->axes);
  const bool same = square->inputs[0] == numerator ||
                    (x != nullptr && Uncentered(square->inputs[0], "ReduceMean", mean->axes) == x);
  if (!same || !matcher.NumbersFit(*numerator)) return false;
  return builder.Replace(
      node,
      {builder.Op(x != nullptr ? "LayerNormalization" : "RMSNormalization",
                  {x != nullptr ? x : numerator, builder.Scalar(ElementType::kFloat32, 1)},
                  {{"axis", mean->axes[0]}, {"epsilon", static_cast<float>(padded->number)}})});
}

bool RecognizeDividingNorm(Builder& builder, Node& node) {
  Matcher matcher;
  return ReplaceByNorm(builder, node, matcher, node.inputs[0], node.inputs[1]);
}

bool RecognizeMultiplyingNorm(Builder& builder, Node& node) {
  for (const size_t side : {0, 1}) {
    Matcher matcher;
    const Node* inverse = node.inputs[side]->producer;
    if (inverse == nullptr) continue;
    const bool inverts = inverse->op == "Reciprocal" ||
                         (inverse->op == "Div" && matcher.Number(inverse->inputs[0]) == 1.0);
    if (inverts &&
        ReplaceByNorm(builder, node, matcher, node.inputs[1 - side], inverse->inputs.back())) {
      return true;
    }
  }
  return false;
}

// A Mul or Add by one constant row becomes the scale or bias of the norm before it.
bool AbsorbAffine(Builder& builder, Node& node) {
  if (!node.HasShapes()) return false;
  const size_t side = node.constant(0) != nullptr ? 0 : 1;
  Value* row = node.inputs[side];
  const Value* normal = node.inputs[1 - side];
  const Node* norm = normal->producer;
  if (!row->constant || norm == nullptr || !normal->HasOneUse() ||
      normal->shape != node.output()->shape) {
    return false;
  }
  const bool scales = node.op == "Mul";
  const bool takes = norm->op == "LayerNormalization" || (scales && norm->op == "RMSNormalization");
  if (!takes || norm->input(2) != nullptr || (scales && norm->inputs[1]->ScalarConstant() != 1.0)) {
    return false;
  }
  const int64_t axis = norm->attributes.Int("axis", -1);
  const int64_t row_rank = axis < 0 ? -axis : normal->rank() - axis;
  const std::span<const int64_t> extents = *row->shape;
  const size_t within = std::min<size_t>(row_rank, extents.size());
  if (ElementCount(extents.last(within)) != row->count()) return false;
  Values inputs = norm->inputs;
  inputs.resize(scales ? 2 : 3);
  inputs.back() = row;
  return builder.Replace(node, builder.Add(*norm, std::move(inputs), 1));
}

// exp(x) / sum(exp(x)), where x may have had its maximum subtracted.
bool RecognizeSoftmax(Builder& builder, Node& node) {
  const Node* exp = node.inputs[0]->ProducerIf("Exp");
  if (exp == nullptr || node.output()->type != ElementType::kFloat32) return false;
  const std::optional<Statistic> sum = StatisticIf(node.inputs[1], "ReduceSum");
  if (!sum || sum->of != node.inputs[0] || sum->axes.size() != 1) return false;
  Value* x = Uncentered(exp->inputs[0], "ReduceMax", sum->axes);
  return builder.Replace(
      node, {builder.Op("Softmax", {x != nullptr ? x : exp->inputs[0]}, {{"axis", sum->axes[0]}})});
}

// A softmax from before opset 13 is lowered between two reshapes, which usually change no row.
bool UnflattenSoftmax(Builder& builder, Node& node) {
  const Node* softmax = node.inputs[0]->ProducerIf("Softmax");
  if (softmax == nullptr || !node.HasShapes() || !node.inputs[0]->HasOneUse() ||
      softmax->attributes.Int("axis", -1) != -1) {
    return false;
  }
  const Node* flatten = softmax->inputs[0]->producer;
  const Shape& shape = node.output_shape();
  if (flatten == nullptr || flatten->definition == nullptr || !flatten->definition->reshapes ||
      flatten->inputs[0]->shape != shape || shape.empty() ||
      shape.back() != softmax->output_shape().back()) {
    return false;
  }
  return builder.Replace(node, {builder.Op("Softmax", {flatten->inputs[0]})});
}

}  // namespace

void AddNormalizationRecognizers(Rules& rules) {
  rules.insert(rules.end(), {{"Div", RecognizeDividingNorm},
                             {"Mul", RecognizeMultiplyingNorm},
                             {"Mul", AbsorbAffine},
                             {"Add", AbsorbAffine},
                             {"Div", RecognizeSoftmax},
                             {"Reshape", UnflattenSoftmax}});
}

}  // namespace nnmux
