#include "backends/cpu/rules/rules.h"

namespace nnmux {

void AddSpatialLoweringRules(Rules& /*rules*/) {}

}  // namespace nnmux
