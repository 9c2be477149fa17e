// From a graph to a Neuron program.
#pragma once

#include <map>

#include "absl/functional/function_ref.h"
#include "backends/neuron/program.h"

namespace nnmux::neuron {

// What can be told of a node without its shapes: a NodeCheck of backends/shape_folding.h.
absl::Status CheckNode(const Node& node, absl::FunctionRef<bool(const Value*)> will_be_constant);

// Why nodes cannot run here, by their positions in a graph.
using Refusals = std::map<size_t, absl::Status>;

struct Lowered {
  // Where one of the graph's outputs gets its bytes. An empty one has no source.
  struct Output {
    ElementType type;
    Shape shape;
    std::optional<size_t> program_output;
    std::optional<size_t> graph_input;
    std::optional<Tensor> constant;
  };

  // With any of these, the rest is empty.
  Refusals refusals;
  Program program;
  std::vector<size_t> graph_inputs;  // For each of the program's.
  std::vector<Output> outputs;
};

// `graph` has had the neutral rewrites, its shapes are known, and its nodes pass CheckNode().
absl::StatusOr<Lowered> Lower(Graph graph);

}  // namespace nnmux::neuron
