#include "graph/ops/dense.h"

#include "graph/ops/attention.h"
#include "graph/ops/families.h"

namespace nnmux {

void AddDenseOperators(std::vector<Operator>& operators) {
  AddAttentionOperators(operators);
  AddConvOperators(operators);
  AddEinsumOperator(operators);
  AddFusedDenseOperators(operators);
  AddMatMulOperators(operators);
}

}  // namespace nnmux
