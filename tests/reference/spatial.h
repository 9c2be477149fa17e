// Pools and Resize, straight from ONNX's specification. Inputs must be valid.
#pragma once

#include <string_view>
#include <vector>

#include "graph/attributes.h"

namespace nnmux::reference {

// MaxPool, AveragePool or LpPool with explicit pads. MaxPool gives its indices too.
std::vector<Tensor> Pool(std::string_view op, const Tensor& input, const Attributes& attributes);

// Resize to `sizes` if there are any, else by `scales`. Each lists all axes. Integers are rounded
// to nearest.
Tensor Resize(const Tensor& input, const std::vector<float>& roi, const std::vector<float>& scales,
              const Ints& sizes, const Attributes& attributes);

}  // namespace nnmux::reference
