// Running a pipeline for one set of input shapes.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backends/pipeline.h"

namespace nnmux {

struct PipelineLayout {
  struct Slot {
    std::optional<Shape> shape;    // Unless it depends on the data.
    std::optional<size_t> output;  // Its position among the pipeline's outputs.
    // Where a tensor between parts lies in the shared buffer, if its shape is known.
    size_t offset = 0;
    size_t reversed_offset = 0;
    size_t bytes = 0;
  };

  std::shared_ptr<const Pipeline> pipeline;
  OffloadPlanning offload;
  std::vector<Slot> tensors;
  // For each part; null if its input shapes depend on the data.
  std::vector<std::shared_ptr<const Plan>> plans;
  size_t shared_bytes = 0;
};

std::unique_ptr<Execution> NewPipelineRun(std::shared_ptr<const PipelineLayout> layout);

}  // namespace nnmux
