#pragma once

#include "graph/graph.h"

namespace nnmux {

// Rewrites `graph` for the CPU as far as its known shapes and constants allow, and packs the
// weights of its kernels and of its subgraphs' kernels. It may run again when more is known.
absl::Status OptimizeForCpu(Graph& graph);

// Applies only the neutral rewrites, with the built-in kernels folding the constants.
absl::Status RewriteForAnyBackend(Graph& graph);

// Why the built-in kernels cannot run `node`, as far as its known shapes tell.
absl::Status CheckForCpu(const Node& node);

// The Evaluator that folds constants with the built-in kernels.
absl::StatusOr<std::vector<Tensor>> EvaluateOnCpu(const Node& node);

// Refuses a shape other than the one that the input has already.
absl::Status SetInputShape(Value& input, const Shape& shape);

// The bytes of the constants and packed weights that `graph` and its subgraphs hold.
size_t WeightBytes(const Graph& graph);

// The node only renames its input's bytes, and has no kernel.
bool IsView(const Node& node);

}  // namespace nnmux
