// Element-wise nodes that feed only each other become one, which passes over memory once.
#include <algorithm>
#include <map>

#include "backends/cpu/rules/math.h"
#include "backends/cpu/rules/rules.h"
#include "graph/ops/math.h"
#include "kernels/math/element_function.h"

namespace nnmux {
namespace {

bool IsFusable(const Node& node, const ChainLimits& limits) {
  return node.HasShapes() && (node.op == kFusedElementwise || limits.has_function(node));
}

size_t NodeCount(const Node& node) {
  return node.op == kFusedElementwise ? node.attributes.FindGraph("body")->Nodes().size() : 1;
}

// A value that `node` broadcasts stays apart, or it would be computed many times over.
bool CanSwallow(const Node& node, const Value* input, const ChainLimits& limits) {
  return input != nullptr && input->producer != nullptr && input->output_uses == 0 &&
         input->count() == node.output()->count() &&
         std::all_of(input->consumers.begin(), input->consumers.end(),
                     [&](const Node* consumer) { return consumer == &node; }) &&
         IsFusable(*input->producer, limits) &&
         NodeCount(*input->producer) + NodeCount(node) <= limits.nodes;
}

// What the two nodes read from outside, each value once.
Values OuterInputs(const Node& first, const Node& second) {
  Values inputs;
  for (const Node* node : {&first, &second}) {
    for (Value* input : node->inputs) {
      if (input != nullptr && input != first.output() &&
          std::find(inputs.begin(), inputs.end(), input) == inputs.end()) {
        inputs.push_back(input);
      }
    }
  }
  return inputs;
}

bool Fuse(Builder& builder, const Node& first, Node& second, const Values& inputs) {
  auto body = std::make_shared<Graph>();
  Builder inside(*body);
  std::map<const Value*, Value*> copies = {{nullptr, nullptr}};
  for (const Value* input : inputs) copies[input] = body->AddInput("", input->type, input->shape);
  for (const Node* node : std::initializer_list<const Node*>{&first, &second}) {
    Values operands = node->inputs;
    for (Value*& operand : operands) operand = copies.at(operand);
    copies[node->output()] = node->op == kFusedElementwise
                                 ? inside.Inline(*node->attributes.FindGraph("body"), operands)[0]
                                 : inside.Add(*node, operands, 1)[0];
  }
  body->AddOutput(copies.at(second.output()));
  builder.Fail(inside.status());
  return builder.Replace(second, {builder.Op(kFusedElementwise, inputs, {{"body", body}})});
}

bool FuseForCpu(Builder& builder, Node& node) {
  const auto has_function = [](const Node& part) { return bool{FindElementFunction(part)}; };
  return FuseWithProducer(builder, node, {has_function, kMostFusedInputs, kMostFusedNodes});
}

}  // namespace

// The rule is offered the new node again, so it grows by one producer at a time.
bool FuseWithProducer(Builder& builder, Node& node, const ChainLimits& limits) {
  if (!IsFusable(node, limits)) return false;
  for (const Value* input : node.inputs) {
    if (!CanSwallow(node, input, limits)) continue;
    const Values inputs = OuterInputs(*input->producer, node);
    if (inputs.size() <= limits.inputs) return Fuse(builder, *input->producer, node, inputs);
  }
  return false;
}

void AddMathFusionRules(Rules& rules) { rules.push_back({"", FuseForCpu}); }

}  // namespace nnmux
