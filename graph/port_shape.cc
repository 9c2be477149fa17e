#include "graph/port_shape.h"

namespace nnmux {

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

}  // namespace nnmux
