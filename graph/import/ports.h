#pragma once

#include "graph/model.h"

namespace nnmux {

// Checks `port` and adds it to the model and its graph. The value gets a shape only if every
// dimension is fixed.
absl::StatusOr<Value*> AddModelInput(Model& model, Port port);

// Checks that `value` has the type that `port` declares, if it declares one, and adds both.
absl::Status AddModelOutput(Model& model, Port port, Value* value);

}  // namespace nnmux
