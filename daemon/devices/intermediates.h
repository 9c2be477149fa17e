#pragma once

#include "graph/model.h"

namespace nnmux {

// Adds what each node computes to the model's outputs, in the order in which the nodes run, under
// names like "#12 node 'conv1' (Conv)".
absl::Status ExposeIntermediates(Model& model);

}  // namespace nnmux
