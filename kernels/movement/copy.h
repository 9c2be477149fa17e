// Turns the regions of a strided copy into tasks.
#pragma once

#include "graph/ops/strided_copy.h"
#include "kernels/kernel.h"

namespace nnmux {

// A step that copies `regions`, which are simplified and not empty, between the inputs and outputs
// of `node`. Its tasks follow the outputs' order. It reads no output.
Step CopyStep(const Node& node, const CopyRegions& regions, const Environment& environment);

}  // namespace nnmux
