// Executables that run one after another as one: the partitions of a model, or a model and the
// conversions at its ports.
#pragma once

#include <memory>
#include <vector>

#include "backends/backend.h"
#include "backends/offload.h"

namespace nnmux {

// Tensors are numbered. The first `input_count` are the pipeline's inputs, and one part makes each
// of the others.
struct Pipeline {
  struct Part {
    std::shared_ptr<const Executable> executable;
    std::vector<size_t> inputs;  // Made by earlier parts, or the pipeline's.
    std::vector<size_t> outputs;
    std::string device;  // For profiles.
  };

  std::vector<ElementType> types;  // Of every tensor.
  size_t input_count = 0;
  std::vector<Part> parts;
  // Distinct tensors, each made by a part and read by none, so that nothing that a later part needs
  // passes through a client's memory.
  std::vector<size_t> outputs;
  // Every other run lays the tensors between parts out in reverse. Where parts take turns on two
  // cores, each core then writes to memory that it read in the run before, and has in its cache.
  // Otherwise it must first take each line from the other, which costs three times the reading.
  bool alternates_layout = false;
};

// Tensors between parts lie in buffers that Request::BufferAt() gives out, and that each execution
// keeps. A part whose input shapes depend on the data is planned through `offload`, or with none,
// where the run is.
std::shared_ptr<const Executable> MakePipeline(Pipeline pipeline, OffloadPlanning offload);

}  // namespace nnmux
