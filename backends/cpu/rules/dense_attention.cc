// Finds MatMul(Softmax(MatMul(query, key) * scale + mask), value), with the Transposes around it.
#include <cmath>

#include "backends/cpu/rules/dense.h"
#include "graph/ops/dense_fused.h"

namespace nnmux {
namespace {

// The producer of `value` if it is `op`, and nothing else uses the value.
const Node* SoleProducer(const Value* value, std::string_view op) {
  return value->HasOneUse() ? value->ProducerIf(op) : nullptr;
}

// Looks through reshapes, which older opsets put around Softmax, that keep the rows.
Value* BeforeReshapes(Value* value) {
  while (value->HasOneUse() && value->producer != nullptr &&
         value->producer->definition->reshapes) {
    Value* input = value->producer->inputs[0];
    if (input->rank() == 0 || input->shape->back() != value->shape->back()) break;
    value = input;
  }
  return value;
}

// Looks through multiplications and divisions by constants, and gathers them in `scale`.
Value* BeforeScaling(Value* value, float& scale) {
  while (true) {
    const bool divides = SoleProducer(value, "Div") != nullptr;
    if (!divides && SoleProducer(value, "Mul") == nullptr) return value;
    const Values& inputs = value->producer->inputs;
    const size_t side = !divides && inputs[0]->ScalarConstant() ? 0 : 1;
    const std::optional<double> factor = inputs[side]->ScalarConstant();
    if (!factor || inputs[1 - side]->shape != value->shape) return value;
    const auto scaled = static_cast<float>(divides ? scale / *factor : scale * *factor);
    if (!std::isnormal(scaled)) return value;
    scale = scaled;
    value = inputs[1 - side];
  }
}

// The same for a scaling that comes before the reshape which splits a projection into heads.
Value* BeforeScalingOfHeads(Builder& builder, Value* value, float& scale) {
  value = BeforeScaling(value, scale);
  const Node* reshape = SoleProducer(value, "Reshape");
  if (reshape == nullptr) return value;
  Value* unscaled = BeforeScaling(reshape->inputs[0], scale);
  return unscaled == reshape->inputs[0] ? value : builder.Reshape(unscaled, *value->shape);
}

// A product of matrices that are made at run time, with no activation.
bool IsBareProduct(const Node& node) {
  const Value* right = node.inputs[kWeightsInput];
  return node.attributes.all().empty() && !right->packed && !right->constant &&
         right->rank() >= 2 && node.inputs[kDataInput]->rank() >= 2;
}

struct Scores {
  const Node* product = nullptr;
  Value* mask = nullptr;
  float scale = 1;
};

Scores MatchScaledProduct(Value* value, Value* mask) {
  Scores scores{.mask = mask};
  const Node* product = SoleProducer(BeforeScaling(value, scores.scale), kFusedMatMul);
  if (product == nullptr || !IsBareProduct(*product)) return {};
  // Unless a scale lies between them, the product may already have taken the mask.
  for (const size_t index : {kBiasInput, kResidualInput}) {
    if (product->input(index) == nullptr) continue;
    if (scores.mask != nullptr || scores.scale != 1) return {};
    scores.mask = product->inputs[index];
  }
  scores.product = product;
  return scores;
}

Scores MatchScores(Value* value) {
  const Node* sum = SoleProducer(value, "Add");
  if (sum == nullptr) return MatchScaledProduct(value, nullptr);
  for (const size_t side : {0, 1}) {
    Value* mask = sum->inputs[1 - side];
    if (sum->inputs[side]->shape != value->shape || mask->rank() == 0 ||
        mask->shape->back() != value->shape->back()) {
      continue;
    }
    const Scores scores = MatchScaledProduct(sum->inputs[side], mask);
    if (scores.product != nullptr) return scores;
  }
  return {};
}

bool KeepsLastAxis(const Ints& permutation) {
  return !permutation.empty() && permutation.back() == std::ssize(permutation) - 1;
}

}  // namespace

bool FuseAttention(Builder& builder, Node& node) {
  if (!node.HasShapes() || !IsBareProduct(node) || node.inputs.size() > 2) return false;
  const Node* softmax = SoleProducer(BeforeReshapes(node.inputs[kDataInput]), "Softmax");
  if (softmax == nullptr) return false;
  const int64_t axis = softmax->attributes.Int("axis", -1);
  if (axis != -1 && axis != softmax->output()->rank() - 1) return false;
  Scores scores = MatchScores(BeforeReshapes(softmax->inputs[0]));
  if (scores.product == nullptr || scores.product->output_shape() != node.input_shape(kDataInput)) {
    return false;
  }

  Values inputs = {scores.product->inputs[0], scores.product->inputs[1], node.inputs[1],
                   scores.mask};
  Attributes attributes;
  for (size_t index = 0; index < 3; ++index) {
    Value*& input = inputs[index];
    if (index < 2) input = BeforeScaling(input, scores.scale);
    const Node* transpose = input->ProducerIf("Transpose");
    const Ints order = transpose != nullptr ? transpose->attributes.IntList("perm") : Ints();
    if (order.empty() || (index == 0 && !KeepsLastAxis(order))) continue;
    attributes.Set(kAttentionPermutations[index], order);
    input = transpose->inputs[0];
    if (index < 2) input = BeforeScalingOfHeads(builder, input, scores.scale);
  }
  attributes.Set("scale", scores.scale);
  return builder.Replace(node, {builder.Op(kAttention, std::move(inputs), std::move(attributes))});
}

bool FuseAttentionOutput(Builder& builder, Node& node) {
  const Node* attention = SoleProducer(node.inputs[0], kAttention);
  const std::string_view name = kAttentionPermutations[3];
  const Ints order = node.attributes.IntList("perm");
  if (attention == nullptr || attention->attributes.Has(name) || !KeepsLastAxis(order))
    return false;
  NodeSpec spec = *attention;
  spec.attributes.Set(name, order);
  return builder.Replace(node, builder.Add(std::move(spec), attention->inputs, 1));
}

}  // namespace nnmux
