// Random graphs made of the layers that rewrite rules look for, and of near misses.
#pragma once

#include <cstdint>

#include "tests/support/recipe.h"

namespace nnmux::testing {

// Values stay of order 1 and no layer amplifies rounding errors much, so one tolerance suits all.
Recipe RandomGraph(uint32_t seed);

}  // namespace nnmux::testing
