// Classification losses, which are always lowered.
#include <limits>

#include "graph/ops/math.h"

namespace nnmux {
namespace {

// The draft's loss for `scores`, which are logarithms of probabilities.
Value* NegativeLogLikelihood(Builder& builder, const Draft& draft, Value* scores) {
  const std::string_view reduction = draft.attributes.String("reduction", "mean");
  const ElementType type = draft.inputs[0]->type;
  if (reduction != "none" && reduction != "sum" && reduction != "mean") {
    builder.Fail(Invalid("reduction is ", Quoted(reduction), ", expected none, sum or mean"));
  }
  if (!IsFloat(type)) builder.Fail(Invalid("input 0 is ", Name(type), ", expected floats"));
  if (!IsInteger(draft.inputs[1]->type)) {
    builder.Fail(Invalid("input 1 is ", Name(draft.inputs[1]->type), ", expected integers"));
  }
  if (!builder.ok()) return scores;

  Value* labels = CastTo(builder, draft.inputs[1], ElementType::kInt64);
  const int64_t ignore = draft.attributes.Int("ignore_index", std::numeric_limits<int64_t>::min());
  Value* ignored = builder.Op("Equal", {labels, builder.Constant(Tensor::Scalar(ignore))});
  const auto zero_if_ignored = [&](Value* value, ElementType value_type) {
    return builder.Op("Where", {ignored, builder.Scalar(value_type, 0), value});
  };
  labels = zero_if_ignored(labels, ElementType::kInt64);

  Value* class_axis = builder.Int64s({1});
  Value* picked = builder.Op(
      "GatherElements", {scores, builder.Op("Unsqueeze", {labels, class_axis})}, {{"axis", 1}});
  Value* losses = builder.Op("Neg", {builder.Op("Squeeze", {picked, class_axis})});
  Value* weights = draft.input(2) != nullptr ? builder.Op("Gather", {draft.inputs[2], labels})
                                             : builder.Scalar(type, 1);
  losses = zero_if_ignored(builder.Op("Mul", {losses, weights}), type);
  if (reduction == "none") return losses;
  const auto total = [&](Value* v) { return builder.Op("ReduceSum", {v}, {{"keepdims", 0}}); };
  if (reduction == "sum") return total(losses);
  return builder.Op("Div", {total(losses), total(zero_if_ignored(weights, type))});
}

void LowerLikelihoodLoss(Builder& builder, Draft& draft) {
  draft.results = {NegativeLogLikelihood(builder, draft, draft.inputs[0])};
}

void LowerCrossEntropyLoss(Builder& builder, Draft& draft) {
  Value* scores = builder.Op("LogSoftmax", {draft.inputs[0]}, {{"axis", 1}});
  draft.results = {NegativeLogLikelihood(builder, draft, scores), scores};
}

}  // namespace

void AddLossOperators(std::vector<Operator>& operators) {
  const std::vector<Operator::AttributeSpec> attributes = {{"ignore_index", AttributeKind::kInt},
                                                           {"reduction", AttributeKind::kString}};
  operators.push_back({.name = "NegativeLogLikelihoodLoss",
                       .inputs = {2, 3},
                       .attributes = attributes,
                       .lower = LowerLikelihoodLoss});
  operators.push_back({.name = "SoftmaxCrossEntropyLoss",
                       .inputs = {2, 3},
                       .outputs = {1, 2},
                       .attributes = attributes,
                       .lower = LowerCrossEntropyLoss});
}

}  // namespace nnmux
