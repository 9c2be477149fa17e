#include "graph/rewrite/neutral.h"

namespace nnmux {

void AddRecognizingRules(Rules& /*rules*/) {}

}  // namespace nnmux
