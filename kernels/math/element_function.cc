#include "kernels/math/element_function.h"

#include "graph/operator.h"
#include "kernels/math/element_wide.h"

namespace nnmux {
namespace {

ElementParameters ParametersOf(const Node& node) {
  const std::string_view op = node.op;
  const Attributes& given = node.attributes;
  if (op == "HardSigmoid") return {given.Float("alpha", 0.2f), given.Float("beta", 0.5f)};
  if (op == "Selu") return {given.Float("alpha", 1.67326324f), given.Float("gamma", 1.05070099f)};
  if (op == "Shrink") return {given.Float("lambd", 0.5f), given.Float("bias")};
  if (op == "Cast") return {static_cast<float>(given.Int("saturate", 1))};
  if (op == "IsInf") {
    return {static_cast<float>(given.Int("detect_negative", 1)),
            static_cast<float>(given.Int("detect_positive", 1))};
  }
  return {given.Float("alpha", op == "LeakyRelu" ? 0.01f : 1)};
}

ElementFunction FindCast(ElementType from, ElementType to) {
  for (const auto table : {FindVectorCast, FindScalarCast, FindFloat8Cast}) {
    if (const ElementFunction function = table(from, to)) return function;
  }
  return {};
}

ElementFunction FindNamed(std::string_view name, ElementType type) {
  if (type == ElementType::kFloat32) {
    for (const auto table : {FindVectorFunction, FindVectorTrigonometry}) {
      if (const ElementFunction function = table(name)) return function;
    }
  }
  const ElementFunction wide = FindWideFunction(name, type);
  return wide ? wide : FindScalarFunction(name, type);
}

}  // namespace

std::string_view ElementFunctionName(const Node& node) {
  const std::string_view op = node.op;
  const Attributes& attributes = node.attributes;
  if (op == "Gelu" && attributes.String("approximate") == "tanh") return "GeluTanh";
  if (op == "Mod" && attributes.Int("fmod") != 0) return "Fmod";
  if (op == "BitShift") return attributes.String("direction") == "LEFT" ? "Left" : "Right";
  if (op == "Clip" && node.input(1) == nullptr) return "Min";
  if (op == "Clip" && node.input(2) == nullptr) return "Max";
  return op;
}

ElementFunction FindElementFunction(const Node& node) {
  if (node.definition == nullptr || !node.definition->elementwise) return {};
  // The last input, since the first of Where is its condition.
  const ElementType type = node.inputs.back()->type;
  ElementFunction function = node.op == "Cast" ? FindCast(type, node.output()->type)
                                               : FindNamed(ElementFunctionName(node), type);
  function.parameters = ParametersOf(node);
  return function;
}

}  // namespace nnmux
