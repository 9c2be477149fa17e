#pragma once

#include "graph/graph.h"

namespace nnmux::opencl {

// Lowers, lays out and fuses `graph` with the CPU backend's rules, as far as its known shapes
// allow. It may run again when more is known.
absl::Status Rewrite(Graph& graph);

}  // namespace nnmux::opencl
