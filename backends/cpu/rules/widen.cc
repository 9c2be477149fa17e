#include <algorithm>

#include "backends/cpu/rules/rules.h"
#include "graph/ops/math.h"
#include "kernels/registry.h"

namespace nnmux {
namespace {

bool IsHalf(const Value* value) {
  return value != nullptr && IsFloat(value->type) && SizeOf(value->type) == 2;
}

// A chain of such nodes stays in float32, which is both quicker and closer.
Value* Widen(Builder& builder, Value* half) {
  const Node* cast = half->ProducerIf("Cast");
  const bool is_incidental = cast != nullptr && cast->attributes.Has("incidental");
  return CastTo(builder, is_incidental ? cast->inputs[0] : half, ElementType::kFloat32);
}

bool ComputeInFloat32(Builder& builder, Node& node) {
  if (std::none_of(node.inputs.begin(), node.inputs.end(), IsHalf)) return false;
  if (node.definition->reshapes || node.op == "Cast" || node.op == "If" || node.op == "Loop" ||
      Registry::Builtin().Find(node).ok()) {
    return false;
  }
  Values inputs = node.inputs;
  for (Value*& input : inputs) {
    if (IsHalf(input)) input = Widen(builder, input);
  }
  Values results = builder.Add(node, std::move(inputs), node.outputs.size());
  for (size_t index = 0; index < results.size(); ++index) {
    const auto type = static_cast<int64_t>(node.outputs[index]->type);
    results[index] = builder.Op("Cast", {results[index]}, {{"to", type}, {"incidental", 1}});
  }
  return builder.Replace(node, results);
}

}  // namespace

void AddWideningRules(Rules& rules) { rules.push_back({"", ComputeInFloat32}); }

}  // namespace nnmux
