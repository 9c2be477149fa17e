#include "graph/rewrite/neutral.h"

namespace nnmux {

void AddQuantizingRules(Rules& /*rules*/) {}
void AddDequantizingRules(Rules& /*rules*/) {}

}  // namespace nnmux
