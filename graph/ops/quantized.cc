#include "graph/ops/families.h"

namespace nnmux {

void AddQuantizedOperators(std::vector<Operator>& /*operators*/) {}

}  // namespace nnmux
