#include "backends/cpu/rules/rules.h"

namespace nnmux {

void AddMovementFusionRules(Rules& /*rules*/) {}

}  // namespace nnmux
