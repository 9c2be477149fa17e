#pragma once

#include "graph/opaque.h"

namespace nnmux {

// Checks what a worker says of a vendor's model as an importer would, and gives each port a name of
// its own.
absl::Status CheckOpaqueFacts(OpaqueFacts& facts);

}  // namespace nnmux
