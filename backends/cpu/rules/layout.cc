#include "backends/cpu/rules/rules.h"

namespace nnmux {

void AddLayoutRules(Rules& /*rules*/) {}

}  // namespace nnmux
