#pragma once

#include "graph/model.h"

namespace nnmux {

// Whether a tensor could have the port's type and dimensions.
absl::Status CheckPort(const Port& port);

// Nothing if any dimension is dynamic.
std::optional<Shape> FixedShape(const Port& port);

}  // namespace nnmux
