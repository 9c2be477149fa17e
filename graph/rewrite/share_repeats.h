#pragma once

#include "graph/graph.h"

namespace nnmux {

// Keeps one of each set of equal nodes that work out shapes, masks or indices and whose own shapes
// are still unknown. Exporters repeat these for each use, and every plan would pay for each copy:
// with a fold, or with a whole stage for a NonZero.
void ShareRepeatedIndexing(Graph& graph);

}  // namespace nnmux
