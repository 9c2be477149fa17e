#include "backends/cpu/rules/rules.h"

namespace nnmux {

void AddDenseLoweringRules(Rules& /*rules*/) {}
void AddDenseFusionRules(Rules& /*rules*/) {}

}  // namespace nnmux
