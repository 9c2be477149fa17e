#pragma once

#include <string_view>

namespace nnmux {

// A node that stands for a whole ONNX file. Its inputs are the model's, and then constants of
// bytes: the file, and each external weights file. Its outputs are the model's. The attributes
// "inputs", "outputs" and "locations" hold the file's names for them.
inline constexpr std::string_view kWholeOnnx = "nnmux::WholeOnnx";

}  // namespace nnmux
