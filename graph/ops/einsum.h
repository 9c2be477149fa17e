#pragma once

#include <map>
#include <vector>

#include "graph/graph.h"

namespace nnmux {

// An Einsum node's equation, with a label for every axis. Letters are their character codes, and
// the axes of an ellipsis are negative, counted from its end.
struct Equation {
  Shape ShapeOf(const Ints& labels) const;

  std::vector<Ints> inputs;
  Ints output;
  // An input may also have the extent 1 for a label, and is then broadcast.
  std::map<int64_t, int64_t> extents;
};

// The node's input shapes must be known.
absl::StatusOr<Equation> ResolveEinsum(const Node& node);

}  // namespace nnmux
