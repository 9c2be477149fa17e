#pragma once

#include <vector>

#include "graph/graph.h"

namespace nnmux::opencl {

// Backend::Supports(). Besides the nodes that have kernels, it takes arithmetic on shapes, which
// folds once a plan's are known, provided that no partitioning parts it from its users.
std::vector<absl::Status> CheckNodes(const Graph& graph);

}  // namespace nnmux::opencl
