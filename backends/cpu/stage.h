// How the CPU runs graphs whose shapes, or whose branches, depend on the data.
//
// A program is a graph that waits for its inputs' shapes, and for the values of some. Given those,
// it becomes a stage: a fixed schedule for each node whose shapes now follow, then perhaps one
// Loop, then a program of all the other nodes. Most models are one stage. One with an If, an NMS or
// a computed Reshape is a short chain of them, each cached under the shapes and values that led to
// it.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/cpu/schedule.h"

namespace nnmux {

// A tensor in someone else's memory.
struct TensorView {
  size_t byte_size() const { return ByteSize(type, shape); }

  ElementType type = ElementType::kUndefined;
  std::span<const int64_t> shape;
  const std::byte* data = nullptr;
};

// The end of a graph, which stages share until they come near it. Otherwise each would copy and
// rewrite all the nodes that are still to come.
struct Tail {
  std::shared_ptr<const Graph> graph;
  const Node* first = nullptr;
  // The values from before `first` that it needs.
  Values fed;
};

struct Program {
  Program(std::shared_ptr<const Graph> optimized, std::vector<size_t> decisive,
          ResultsGo results_go);

  std::shared_ptr<const Graph> graph;
  // If there is one, the outputs of `graph` feed it, and its outputs are the program's.
  std::optional<Tail> tail;
  // The inputs whose values a stage is made for.
  std::vector<size_t> deciding_inputs;
  ResultsGo destination;
  // Never reused, unlike the address.
  uint64_t id;
  size_t weight_bytes;
  // Those of the model's first program, which set how much a stage may add.
  size_t model_bytes;
};

struct Stage {
  struct Loop {
    std::string label;
    Program body;
    size_t carried = 0;
    size_t input_count = 0;
    size_t output_count = 0;
  };

  // Its results are the program's outputs if there is no `rest`. Otherwise they are the inputs of
  // `loop`, followed by those inputs of `rest` that come after the outputs of `loop`.
  Schedule schedule;
  std::optional<Loop> loop;
  std::optional<Program> rest;

  // For each of the program's outputs, its shape if this stage can tell.
  std::vector<std::optional<Shape>> output_shapes;
  // An estimate of the memory that it does not share with its program.
  size_t own_bytes = 0;
};

// Reads the data of the deciding inputs only, which must be in private memory.
absl::StatusOr<Stage> MakeStage(const Program& program, std::span<const TensorView> inputs,
                                const Environment& environment);

}  // namespace nnmux
