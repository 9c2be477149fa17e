// Makes a program's graph for one set of inputs.
#pragma once

#include "backends/cpu/stage.h"

namespace nnmux {

struct Specialized {
  // Optimised. With a tail, its outputs are the values that the tail is fed.
  Graph graph;
  std::optional<Tail> tail;
  // For each of the program's outputs, its shape if that is known by now.
  std::vector<std::optional<Shape>> output_shapes;
};

absl::StatusOr<Specialized> Specialize(const Program& program, std::span<const TensorView> inputs);

}  // namespace nnmux
