// RNN, GRU and LSTM, straight from ONNX's specification. Inputs must be valid.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graph/attributes.h"

namespace nnmux::reference {

// `inputs` has all eight of LSTM's positions. Each activation with parameters must be given them.
std::vector<Tensor> Recurrent(std::string_view op, const std::vector<std::optional<Tensor>>& inputs,
                              const Attributes& attributes);

}  // namespace nnmux::reference
