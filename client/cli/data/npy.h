// NumPy's .npy files.
#pragma once

#include <string>
#include <string_view>

#include "client/cli/data/array.h"

namespace nnmux::cli {

bool IsNpy(std::string_view file);

// Takes versions 1 to 3, C and Fortran order, and both byte orders.
absl::StatusOr<Array> ParseNpy(std::string_view file);

// NumPy has no bfloat16, so such an array is written as float32, which holds it exactly.
absl::StatusOr<std::string> FormatNpy(const Array& array);

}  // namespace nnmux::cli
