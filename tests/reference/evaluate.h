// The references by operator name, for evaluating whole graphs.
#pragma once

#include <string_view>
#include <vector>

#include "graph/attributes.h"

namespace nnmux::reference {

// Computes a valid node, in the newest opset's form, with the operators and attributes that
// random graphs have. Sums are taken in double.
std::vector<Tensor> Evaluate(std::string_view op, const std::vector<Tensor>& inputs,
                             const Attributes& attributes);

}  // namespace nnmux::reference
