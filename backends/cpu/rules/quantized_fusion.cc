// Lets MatMulInteger and ConvInteger take over what follows them in a dynamically quantised model:
// a cast to float, a scale, a bias, a residual and an activation, in that order.
#include "backends/cpu/rules/rules.h"
#include "graph/ops/activation.h"
#include "graph/ops/quantized_folded.h"

namespace nnmux {
namespace {

// The product that makes `value`, of `type`, for no one else, if it has no activation and none of
// the inputs from `first_free` on.
const Node* OpenProduct(const Value* value, ElementType type, size_t first_free) {
  const Node* product = value != nullptr ? value->producer : nullptr;
  if (product == nullptr || (product->op != kQuantizedConv && product->op != kQuantizedMatMul) ||
      value->type != type || !value->HasOneUse() ||
      product->attributes.Has("activation_parameters")) {
    return nullptr;
  }
  for (size_t index = first_free; index < product->inputs.size(); ++index) {
    if (product->inputs[index] != nullptr) return nullptr;
  }
  return product;
}

bool FuseCast(Builder& builder, Node& cast) {
  const Node* product = OpenProduct(cast.inputs[0], ElementType::kInt32, kProductFactors);
  if (product == nullptr || cast.output()->type != ElementType::kFloat32) return false;
  NodeSpec spec = *product;
  spec.attributes.Set("output_type", static_cast<int64_t>(ElementType::kFloat32));
  return builder.Replace(cast, builder.Add(std::move(spec), product->inputs, 1));
}

// Makes one operand of `node` input `index` of the product that gives the other.
bool FuseOperand(Builder& builder, Node& node, size_t index) {
  if (!node.HasShapes()) return false;
  for (const size_t side : {0, 1}) {
    const Node* product = OpenProduct(node.inputs[side], ElementType::kFloat32, index);
    Value* operand = node.inputs[1 - side];
    if (product == nullptr || product->output_shape() != node.output_shape() ||
        !SuitsProductEpilogue(*operand, index, node.output_shape())) {
      continue;
    }
    Values inputs = product->inputs;
    inputs.resize(index + 1);
    inputs[index] = operand;
    return builder.Replace(node, builder.Add(*product, std::move(inputs), 1));
  }
  return false;
}

bool FuseMul(Builder& builder, Node& node) { return FuseOperand(builder, node, kProductFactors); }

bool FuseAdd(Builder& builder, Node& node) {
  return FuseOperand(builder, node, kProductAddends) ||
         FuseOperand(builder, node, kProductResidual);
}

bool FuseActivation(Builder& builder, Node& node) {
  const Node* product = OpenProduct(node.input(0), ElementType::kFloat32, kProductResidual + 1);
  const std::optional<Activation> activation =
      product != nullptr ? Activation::OfNode(node) : std::nullopt;
  if (!activation) return false;
  NodeSpec spec = *product;
  activation->Write(spec.attributes);
  return builder.Replace(node, builder.Add(std::move(spec), product->inputs, 1));
}

}  // namespace

void AddQuantizedFusionRules(Rules& rules) {
  rules.insert(rules.end(),
               {{"Cast", FuseCast}, {"Mul", FuseMul}, {"Add", FuseAdd}, {"", FuseActivation}});
}

}  // namespace nnmux
