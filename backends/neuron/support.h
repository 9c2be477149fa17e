#pragma once

#include "backends/neuron/driver.h"

namespace nnmux::neuron {

// Backend::Supports(): what can be lowered, and the driver then accepts.
std::vector<absl::Status> CheckNodes(const Driver& driver, const Graph& graph);

}  // namespace nnmux::neuron
