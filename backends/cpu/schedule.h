// Turns nodes whose shapes are all known into kernels' work and a memory plan.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "kernels/kernel.h"

namespace nnmux {

inline constexpr size_t kMaxArenaBytes = size_t{8} << 30;

// Where a tensor's bytes are during a run.
struct Location {
  enum class Space { kNowhere, kConstant, kArena, kInput, kOutput };

  Space space = Space::kNowhere;
  // An offset in the arena, or else an index among the constants, inputs or outputs.
  size_t position = 0;
};

struct Operation {
  std::shared_ptr<const Kernel> kernel;
  Work work;
  // Its inputs and then its outputs, in Schedule::operands.
  size_t first_input = 0;
  size_t first_output = 0;
  size_t scratch_offset = 0;
  StepReport report;
};

struct Schedule {
  struct Result {
    ElementType type = ElementType::kUndefined;
    Shape shape;
    Location location;
  };

  std::vector<Operation> operations;
  std::vector<Location> operands;
  std::vector<Tensor> constants;
  std::vector<Result> results;
  size_t arena_bytes = 0;
};

enum class ResultsGo { kAnywhere, kToOutputs };

// Schedules `nodes` of `graph`, in order, so that `results` are whole at the end. The graph's
// inputs and the outputs are taken to be memory that a client can change: a kernel that has not
// declared itself safe with that works on a copy in the arena.
absl::StatusOr<Schedule> MakeSchedule(const Graph& graph, std::span<Node* const> nodes,
                                      const Values& results, ResultsGo destination,
                                      const Environment& environment);

}  // namespace nnmux
