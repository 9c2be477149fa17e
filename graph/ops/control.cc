// If and Loop, in the form that graph/graph.h describes. Neither has a shape rule: an If is inlined
// once its condition is known, and a Loop's shapes are found by running it.
#include "graph/ops/families.h"

namespace nnmux {
namespace {

// Checks that `values` have the types of `expected`.
absl::Status ExpectTypes(std::string_view what, std::span<Value* const> values,
                         std::span<Value* const> expected) {
  if (values.size() != expected.size()) {
    return Invalid("there are ", values.size(), " ", what, "s, expected ", expected.size());
  }
  for (size_t index = 0; index < values.size(); ++index) {
    if (values[index]->type != expected[index]->type) {
      return Invalid(what, " ", index, " is ", Name(values[index]->type), ", expected ",
                     Name(expected[index]->type));
    }
  }
  return absl::OkStatus();
}

absl::Status TakeOutputTypes(Node& node, std::span<Value* const> results) {
  if (node.outputs.size() > results.size()) {
    return Invalid("has ", node.outputs.size(), " outputs, but its subgraph gives ",
                   results.size());
  }
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    node.outputs[index]->type = results[index]->type;
  }
  return absl::OkStatus();
}

absl::Status InferIfTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 0, {ElementType::kBool}));
  const std::shared_ptr<const Graph> then_branch = node.attributes.FindGraph("then_branch");
  const std::shared_ptr<const Graph> else_branch = node.attributes.FindGraph("else_branch");
  const auto captured = std::span(node.inputs).subspan(1);
  NNMUX_RETURN_IF_ERROR(ExpectTypes("then_branch input", then_branch->inputs(), captured));
  NNMUX_RETURN_IF_ERROR(ExpectTypes("else_branch input", else_branch->inputs(), captured));
  NNMUX_RETURN_IF_ERROR(
      ExpectTypes("else_branch output", else_branch->outputs(), then_branch->outputs()));
  return TakeOutputTypes(node, then_branch->outputs());
}

absl::Status InferLoopTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 0, {ElementType::kInt64}));
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 1, {ElementType::kBool}));
  const std::shared_ptr<const Graph> body = node.attributes.FindGraph("body");
  NNMUX_RETURN_IF_ERROR(ExpectTypes("body input", body->inputs(), node.inputs));
  const int64_t carried = node.attributes.Int("carried");
  if (carried < 0 || carried > std::ssize(node.inputs) - 2 ||
      carried > std::ssize(body->outputs()) - 1) {
    return Invalid("the body has ", body->outputs().size(), " outputs, expected a condition and ",
                   carried, " carried values");
  }
  const std::span outputs(body->outputs());
  NNMUX_RETURN_IF_ERROR(ExpectTypes("body output", outputs.first(1 + carried),
                                    std::span(node.inputs).subspan(1, 1 + carried)));
  return TakeOutputTypes(node, outputs.subspan(1));
}

}  // namespace

void AddControlOperators(std::vector<Operator>& operators) {
  constexpr int kMany = Operator::Arity::kMany;
  operators.push_back({.name = "If",
                       .inputs = {1, kMany},
                       .outputs = {1, kMany},
                       .attributes = {{"then_branch", AttributeKind::kGraph, true},
                                      {"else_branch", AttributeKind::kGraph, true}},
                       .control_inputs = {0},
                       .infer_types = InferIfTypes});
  operators.push_back({.name = "Loop",
                       .inputs = {2, kMany},
                       .outputs = {1, kMany},
                       .attributes = {{"body", AttributeKind::kGraph, true},
                                      {"carried", AttributeKind::kInt, true}},
                       .infer_types = InferLoopTypes});
}

}  // namespace nnmux
