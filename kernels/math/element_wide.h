#pragma once

#include "kernels/math/element_function.h"

namespace nnmux {

// The table behind FindElementFunction() for vectors that are not all float32.
ElementFunction FindWideFunction(std::string_view name, ElementType type);

}  // namespace nnmux
