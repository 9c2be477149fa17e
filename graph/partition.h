// Cutting a graph into parts for several devices.
#pragma once

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/graph.h"

namespace nnmux {

// Devices are numbered in order of preference.
using SupportTest = absl::FunctionRef<bool(size_t device, const Node& node)>;

struct Partition {
  size_t device = 0;
  std::vector<Node*> nodes;  // In an order in which they can run.
};

// Gives each node to the first device that supports it, which one must, and gathers them into few
// partitions, each of which needs only those before it. A partition that does too little to repay
// moving its tensors joins a neighbour whose device supports all of it. The time is linear in the
// graph's size.
std::vector<Partition> PartitionGraph(const Graph& graph, size_t device_count,
                                      SupportTest supports);

// Partitions as graphs of their own, joined by numbered tensors, of which the first are the
// original's inputs.
struct CutGraph {
  struct Part {
    Graph graph;
    std::vector<size_t> inputs;
    std::vector<size_t> outputs;
  };

  std::vector<ElementType> types;  // Of every tensor.
  std::vector<Part> parts;
  std::vector<size_t> outputs;  // Distinct, and no part's inputs.
};

// There is at least one partition. UNIMPLEMENTED if what would cross between two is not a plain
// tensor.
absl::StatusOr<CutGraph> Cut(const Graph& graph, std::span<const Partition> partitions);

}  // namespace nnmux
