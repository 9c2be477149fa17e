#pragma once

#include <vector>

#include "graph/ops/frame.h"

namespace nnmux::reference {

// The numbers that `frame` makes of `inputs`, before any rounding, as float64.
Tensor ConvertFrame(const FrameConversion& frame, const std::vector<Tensor>& inputs);

}  // namespace nnmux::reference
