#include "client/cli/data/port.h"

namespace nnmux::cli {

std::string TypeAndShape(const Port& port) {
  if (!port.shape) return Cat(Name(port.type), "[...]");
  std::string text = Cat(Name(port.type), "[");
  for (size_t axis = 0; axis < port.shape->size(); ++axis) {
    const int64_t extent = (*port.shape)[axis];
    const bool named = axis < port.dimension_names.size() && !port.dimension_names[axis].empty();
    if (axis > 0) text += ",";
    text += extent >= 0 ? Cat(extent) : named ? Printable(port.dimension_names[axis]) : "?";
  }
  return text + "]";
}

}  // namespace nnmux::cli
