#include "graph/rewrite/neutral.h"

namespace nnmux {

void AddWeightFoldingRules(Rules& /*rules*/) {}

}  // namespace nnmux
