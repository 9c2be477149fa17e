#include "graph/ops/families.h"

namespace nnmux {

void AddControlOperators(std::vector<Operator>& /*operators*/) {}

}  // namespace nnmux
