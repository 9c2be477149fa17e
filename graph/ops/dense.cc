#include "graph/ops/families.h"

namespace nnmux {

void AddDenseOperators(std::vector<Operator>& /*operators*/) {}

}  // namespace nnmux
