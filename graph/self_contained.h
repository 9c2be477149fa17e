// What is handed to another runtime must not have it load code or data that the daemon has not
// seen.
#pragma once

#include <string_view>

#include "graph/graph.h"

namespace nnmux {

// UNIMPLEMENTED for an operator that embeds or names code compiled for a device.
absl::Status RefuseCompiledContext(std::string_view op);
// UNIMPLEMENTED for a text attribute whose name says that it holds such a context, or a path.
absl::Status RefuseTextAttribute(std::string_view name);

// Both, for every node of `graph` and of its subgraphs. Errors name the node.
absl::Status CheckSelfContained(const Graph& graph);

}  // namespace nnmux
