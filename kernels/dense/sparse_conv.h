// Convolution whose windows lie largely in the padding, as widely dilated ones do.
#pragma once

#include <optional>

#include "kernels/dense/method.h"

namespace nnmux {

// For weights that are packed as in direct_conv.cc. Nothing unless it saves enough.
std::optional<Work> PlanSparseConv(const Node& node, const ConvGeometry& conv, const Panels& panels,
                                   PackedWeights weights, const Environment& environment);

}  // namespace nnmux
