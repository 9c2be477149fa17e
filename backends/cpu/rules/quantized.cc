#include "backends/cpu/rules/rules.h"

namespace nnmux {

void AddQuantizedLoweringRules(Rules& /*rules*/) {}
void AddQuantizedFusionRules(Rules& /*rules*/) {}

}  // namespace nnmux
