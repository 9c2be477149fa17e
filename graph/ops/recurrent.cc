#include "graph/ops/families.h"

namespace nnmux {

void AddRecurrentOperators(std::vector<Operator>& /*operators*/) {}

}  // namespace nnmux
