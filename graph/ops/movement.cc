#include "graph/ops/families.h"

namespace nnmux {

void AddMovementOperators(std::vector<Operator>& /*operators*/) {}

}  // namespace nnmux
