#pragma once

#include "graph/rule.h"

namespace nnmux {

// Spells out Attention and RotaryEmbedding in plainer operators, once their shapes are known.
void AddAttentionExpandingRules(Rules& rules);

}  // namespace nnmux
