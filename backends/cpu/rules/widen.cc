#include <algorithm>

#include "backends/cpu/rules/rules.h"
#include "kernels/registry.h"

namespace nnmux {
namespace {

bool IsHalf(const Value* value) {
  return value != nullptr && IsFloat(value->type) && SizeOf(value->type) == 2;
}

Value* CastIncidentally(Builder& builder, Value* value, ElementType type) {
  return builder.Op("Cast", {value}, {{"to", static_cast<int64_t>(type)}, {"incidental", 1}});
}

// The float32 that `value` was rounded from only because it was computed so, or null.
Value* Unrounded(const Value* value) {
  const Node* cast = value != nullptr ? value->ProducerIf("Cast") : nullptr;
  const bool was_rounded = cast != nullptr && cast->attributes.Has("incidental") &&
                           cast->inputs[0]->type == ElementType::kFloat32;
  return was_rounded ? cast->inputs[0] : nullptr;
}

// A chain of widened nodes stays in float32, which is both quicker and closer.
bool SkipRounding(Builder& builder, Node& node) {
  Value* source = Unrounded(node.inputs[0]);
  return source != nullptr && node.attributes.Has("incidental") &&
         node.output()->type == source->type && builder.Replace(node, {source});
}

bool ComputeInFloat32(Builder& builder, Node& node) {
  if (std::none_of(node.inputs.begin(), node.inputs.end(), IsHalf)) return false;
  if (node.definition->reshapes || node.op == "Cast" || node.op == "If" || node.op == "Loop")
    return false;
  const bool continues_chain =
      node.definition->elementwise && std::ranges::any_of(node.inputs, Unrounded);
  if (!continues_chain && Registry::Builtin().Find(node).ok()) return false;
  Values inputs = node.inputs;
  for (Value*& input : inputs) {
    if (IsHalf(input)) input = CastIncidentally(builder, input, ElementType::kFloat32);
  }
  Values results = builder.Add(node, std::move(inputs), node.outputs.size());
  for (size_t index = 0; index < results.size(); ++index) {
    results[index] = CastIncidentally(builder, results[index], node.outputs[index]->type);
  }
  return builder.Replace(node, results);
}

}  // namespace

void AddWideningRules(Rules& rules) {
  rules.push_back({"", ComputeInFloat32});
  rules.push_back({"Cast", SkipRounding});
}

}  // namespace nnmux
