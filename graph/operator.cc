#include "graph/operator.h"

#include <algorithm>
#include <unordered_map>

#include "graph/growth.h"
#include "graph/ops/families.h"
#include "graph/ops/random.h"

namespace nnmux {

const std::vector<Operator>& AllOperators() {
  static const auto* const kOperators = [] {
    auto* operators = new std::vector<Operator>;
    AddControlOperators(*operators);
    AddDenseOperators(*operators);
    AddMathOperators(*operators);
    AddMovementOperators(*operators);
    AddPortOperators(*operators);
    AddQuantizedOperators(*operators);
    AddRandomOperators(*operators);
    AddRecurrentOperators(*operators);
    AddSpatialOperators(*operators);
    return operators;
  }();
  return *kOperators;
}

const Operator* FindOperator(std::string_view name) {
  static const auto* const kByName = [] {
    auto* by_name = new std::unordered_map<std::string_view, const Operator*>;
    for (const Operator& op : AllOperators()) by_name->emplace(op.name, &op);
    return by_name;
  }();
  const auto found = kByName->find(name);
  return found != kByName->end() ? found->second : nullptr;
}

absl::Status ShapeOfFirstInput(Node& node) {
  for (Value* output : node.outputs) output->shape = node.input_shape(0);
  return absl::OkStatus();
}

absl::Status BroadcastOfInputs(Node& node) {
  Shape shape;
  for (const Value* input : node.inputs) {
    if (input == nullptr) continue;
    NNMUX_ASSIGN_OR_RETURN(shape, Broadcast(shape, *input->shape));
  }
  node.output()->shape = std::move(shape);
  return absl::OkStatus();
}

absl::Status SameTypes(Node& node) {
  const ElementType type = node.inputs[0]->type;
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    NNMUX_RETURN_IF_ERROR(ExpectType(node, index, {type}));
  }
  for (Value* output : node.outputs) output->type = type;
  return absl::OkStatus();
}

absl::Status ExpectType(const Node& node, size_t index, std::initializer_list<ElementType> types) {
  const Value* input = node.input(index);
  if (input == nullptr || std::find(types.begin(), types.end(), input->type) != types.end()) {
    return absl::OkStatus();
  }
  std::string expected;
  for (const ElementType type : types) expected += Cat(expected.empty() ? "" : " or ", Name(type));
  return Invalid("input ", index, " is ", Name(input->type), ", expected ", expected);
}

absl::Status InferShapes(Node& node) {
  const Operator* op = node.definition;
  if (op == nullptr || op->infer_shapes == nullptr || node.HasShapes()) return absl::OkStatus();
  // Rules and shape rules copy these into lists of int64.
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    if (!op->control_inputs.Has(index) || node.constant(index) == nullptr) continue;
    if (absl::Status status = CheckDecidingBytes(node.constant(index)->byte_size()); !status.ok()) {
      return WithContext(status, Cat(node.Label(), ": input ", index));
    }
  }
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const Value* input = node.inputs[index];
    if (input == nullptr) continue;
    if (!input->shape || (op->control_inputs.Has(index) && !input->constant)) {
      return absl::OkStatus();
    }
  }
  absl::Status status = op->infer_shapes(node);
  for (const Value* output : node.outputs) {
    if (!status.ok()) break;
    status = output->shape ? CheckShape(output->type, *output->shape)
                           : Unsupported(node.outputs.size(), " outputs are not supported");
  }
  return status.ok() ? status : WithContext(status, node.Label());
}

}  // namespace nnmux
