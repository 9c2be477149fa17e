#include "graph/import/ports.h"

#include "graph/port_shape.h"

namespace nnmux {

absl::StatusOr<Value*> AddModelInput(Model& model, Port port) {
  NNMUX_RETURN_IF_ERROR(WithContext(CheckPort(port), Cat("input ", Quoted(port.name))));
  Value* value = model.graph.AddInput(port.name, port.type, FixedShape(port));
  model.inputs.push_back(std::move(port));
  return value;
}

absl::Status AddModelOutput(Model& model, Port port, Value* value) {
  const std::string label = Cat("output ", Quoted(port.name));
  if (port.type != ElementType::kUndefined && port.type != value->type) {
    return Invalid(label, ": is declared as ", Name(port.type), " but computed as ",
                   Name(value->type));
  }
  port.type = value->type;
  NNMUX_RETURN_IF_ERROR(WithContext(CheckPort(port), label));
  model.graph.AddOutput(value);
  model.outputs.push_back(std::move(port));
  return absl::OkStatus();
}

}  // namespace nnmux
