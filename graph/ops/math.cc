#include "graph/ops/families.h"

namespace nnmux {

void AddMathOperators(std::vector<Operator>& /*operators*/) {}

}  // namespace nnmux
