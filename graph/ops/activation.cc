#include "graph/ops/activation.h"

namespace nnmux {
namespace {

std::optional<Activation> OfClip(const Node& node) {
  Activation clamp;
  for (const auto& [index, bound] : {std::pair{1, &clamp.alpha}, std::pair{2, &clamp.beta}}) {
    if (node.input(index) == nullptr) continue;
    const std::optional<double> value = node.inputs[index]->ScalarConstant();
    if (!value) return std::nullopt;
    *bound = static_cast<float>(*value);
  }
  return clamp;
}

}  // namespace

std::optional<Activation> Activation::OfNode(const Node& node) {
  const Attributes& attributes = node.attributes;
  if (node.op == "Relu") return Activation{.alpha = 0};
  if (node.op == "Clip") return OfClip(node);
  if (node.op == "Gelu") {
    return Activation{attributes.String("approximate") == "tanh" ? Kind::kGeluTanh : Kind::kGelu};
  }
  if (node.op == "HardSigmoid") {
    return Activation{Kind::kHardSigmoid, attributes.Float("alpha", 0.2f),
                      attributes.Float("beta", 0.5f)};
  }
  if (node.op == "HardSwish") return Activation{Kind::kHardSwish};
  if (node.op == "LeakyRelu") return Activation{Kind::kLeakyRelu, attributes.Float("alpha", 0.01f)};
  if (node.op == "Sigmoid") return Activation{Kind::kSigmoid};
  if (node.op == "Swish") return Activation{Kind::kSwish, attributes.Float("alpha", 1)};
  if (node.op == "Tanh") return Activation{Kind::kTanh};
  return std::nullopt;
}

Activation Activation::Read(const Attributes& attributes) {
  const std::vector<float> parameters = attributes.FloatList("activation_parameters");
  if (parameters.size() != 2) return {};
  return {static_cast<Kind>(attributes.Int("activation")), parameters[0], parameters[1]};
}

void Activation::Write(Attributes& attributes) const {
  attributes.Set("activation", static_cast<int64_t>(kind));
  attributes.Set("activation_parameters", std::vector<float>{alpha, beta});
}

}  // namespace nnmux
