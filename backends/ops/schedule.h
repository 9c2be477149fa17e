// What a graph of plugin nodes does for one set of shapes, and where its tensors lie.
#pragma once

#include "backends/ops/catalogue.h"

namespace nnmux::ops {

struct BoundGraph {
  Graph graph;
  std::vector<BoundNode> nodes;
};

// One for each step.
using Instances = std::vector<std::unique_ptr<NodeInstance>>;

struct Schedule {
  // By Value::id.
  struct Slot {
    enum class In { kConstant, kArena, kInput, kOutput };

    OpTensor tensor;
    In in = In::kConstant;
    size_t at = 0;  // The offset in the arena, or the index in the request.
  };
  struct Step {
    absl::StatusOr<std::unique_ptr<NodeInstance>> Instantiate() const;

    const BoundNode* bound = nullptr;
    const HostedOperator* target = nullptr;
    OpCall call;
  };

  std::shared_ptr<const BoundGraph> bound;
  std::vector<Slot> slots;
  std::vector<Step> steps;
  size_t arena_bytes = 0;
};

// Each node goes to the first target that makes an instance of it, which is added to `instances`.
absl::StatusOr<Schedule> MakeSchedule(std::shared_ptr<const BoundGraph> bound,
                                      std::span<const Shape> input_shapes, Instances& instances);

}  // namespace nnmux::ops
