#pragma once

#include <string>
#include <vector>

#include "backends/ops/udo/border.h"
#include "backends/ops/udo/parameters.h"

namespace nnmux::ops::udo {

// All that a plugin is given of one node. It must not move once Define() has been called.
struct NodeData {
  // Describes the tensors anew, in the same arrays.
  SnpeUdo_OpDefinition_t Define();
  absl::Status Allocate();
  size_t bytes() const;

  // These convert the call's inputs, and its outputs once they have been checked.
  absl::Status Load(const OpCall& call);
  absl::Status Store(const OpCall& call) const;

  SnpeUdo_CoreType_t core;
  std::string type;
  Parameters parameters;
  // For each of `inputs`, its place among the node's, some of which may be parameters.
  std::vector<size_t> input_positions;
  std::vector<Border> inputs;
  std::vector<Border> outputs;
  std::vector<SnpeUdo_TensorParam_t> described_inputs;
  std::vector<SnpeUdo_TensorParam_t> described_outputs;
};

}  // namespace nnmux::ops::udo
