#include "graph/import/ports.h"

namespace nnmux {
namespace {

absl::Status CheckPort(const Port& port) {
  if (port.type == ElementType::kUndefined) return Invalid("has no element type");
  if (SizeOf(port.type) == 0) return Unsupported(Name(port.type), " tensors are not supported");
  if (!port.dimensions) return absl::OkStatus();
  Shape smallest;
  for (const Dimension& dimension : *port.dimensions) {
    smallest.push_back(dimension.extent == Dimension::kDynamic ? 1 : dimension.extent);
  }
  return CheckShape(port.type, smallest);
}

std::optional<Shape> FixedShape(const Port& port) {
  if (!port.dimensions) return std::nullopt;
  Shape shape;
  for (const Dimension& dimension : *port.dimensions) {
    if (dimension.extent == Dimension::kDynamic) return std::nullopt;
    shape.push_back(dimension.extent);
  }
  return shape;
}

}  // namespace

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
