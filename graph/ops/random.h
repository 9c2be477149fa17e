// nnmux::Random(shape) stands for RandomNormal, RandomUniform and their Like forms. Its float32 or
// float64 elements, as "dtype" says, are "offset" + "scale" * x. Each x is drawn from the standard
// normal distribution if "normal" is set, else from [0, 1). Unless it has a "seed", the node gives
// other numbers each time, so no rewrite may fold it or merge it with another.
#pragma once

#include <string_view>
#include <vector>

#include "graph/operator.h"

namespace nnmux {

inline constexpr std::string_view kRandom = "nnmux::Random";

void AddRandomOperators(std::vector<Operator>& operators);

}  // namespace nnmux
