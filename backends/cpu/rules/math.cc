#include "backends/cpu/rules/rules.h"

namespace nnmux {

void AddMathLoweringRules(Rules& /*rules*/) {}
void AddMathFusionRules(Rules& /*rules*/) {}

}  // namespace nnmux
