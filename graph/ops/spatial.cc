#include "graph/ops/families.h"

namespace nnmux {

void AddSpatialOperators(std::vector<Operator>& /*operators*/) {}

}  // namespace nnmux
