// Random graphs made of the layers that rewrite rules look for, and of near misses.
#pragma once

#include <cstdint>

#include "tests/support/recipe.h"

namespace nnmux::testing {

// Values stay of order 1 and no layer amplifies rounding errors much, so one tolerance suits all.
Recipe RandomGraph(uint32_t seed);

// Each layer stands between DequantizeLinear and QuantizeLinear. Scales are powers of two, so float
// arithmetic is exact, and integer kernels must give the very same results.
Recipe RandomQuantizedGraph(uint32_t seed);

}  // namespace nnmux::testing
