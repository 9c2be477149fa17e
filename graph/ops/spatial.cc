#include "graph/ops/families.h"
#include "graph/ops/pooling.h"
#include "graph/ops/resize.h"
#include "graph/ops/sampling.h"

namespace nnmux {

void AddSpatialOperators(std::vector<Operator>& operators) {
  AddPoolingOperators(operators);
  AddResizeOperators(operators);
  AddSamplingOperators(operators);
}

}  // namespace nnmux
