// Backend::Supports() for a device that is given a plan for each set of input shapes.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/graph.h"

namespace nnmux {

// OK, or why the device cannot run the node. `will_be_constant` tells the inputs that are constant
// once the shapes are known.
using NodeCheck = absl::FunctionRef<absl::Status(
    const Node& node, absl::FunctionRef<bool(const Value*)> will_be_constant)>;

// Besides the nodes that pass `check`, it takes arithmetic on shapes, which folds once a plan's are
// known, provided that no partitioning parts it from its users.
std::vector<absl::Status> CheckNodesFoldingShapes(const Graph& graph, NodeCheck check);

// The first of `answers`, which are for the graph's nodes, that is not OK, with its node's label.
absl::Status FirstRefusal(const Graph& graph, const std::vector<absl::Status>& answers);

}  // namespace nnmux
