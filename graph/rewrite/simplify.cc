#include "graph/rewrite/neutral.h"

namespace nnmux {

void AddSimplifyingRules(Rules& /*rules*/) {}

}  // namespace nnmux
