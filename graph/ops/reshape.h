#pragma once

#include "graph/graph.h"

namespace nnmux {

// What a Shape node outputs. Its input's shape must be known.
Ints ReportedExtents(const Node& node);

}  // namespace nnmux
