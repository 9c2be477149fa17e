#include <algorithm>

#include "backends/cpu/rules/rules.h"
#include "graph/ops/math.h"
#include "kernels/registry.h"

namespace nnmux {
namespace {

bool IsHalf(const Value* value) {
  return value != nullptr && IsFloat(value->type) && SizeOf(value->type) == 2;
}

bool ComputeInFloat32(Builder& builder, Node& node) {
  if (std::none_of(node.inputs.begin(), node.inputs.end(), IsHalf)) return false;
  if (node.definition->reshapes || node.op == "Cast" || node.op == "If" || node.op == "Loop" ||
      Registry::Builtin().Find(node).ok()) {
    return false;
  }
  Values inputs = node.inputs;
  for (Value*& input : inputs) {
    if (IsHalf(input)) input = CastTo(builder, input, ElementType::kFloat32);
  }
  Values results = builder.Add(node, std::move(inputs), node.outputs.size());
  for (size_t index = 0; index < results.size(); ++index) {
    results[index] = CastTo(builder, results[index], node.outputs[index]->type);
  }
  return builder.Replace(node, results);
}

}  // namespace

void AddWideningRules(Rules& rules) { rules.push_back({"", ComputeInFloat32}); }

}  // namespace nnmux
