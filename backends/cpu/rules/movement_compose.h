// The algebra behind the fusion of strided copies.
#pragma once

#include "graph/ops/strided_copy.h"

namespace nnmux {

// `reader` reads a tensor of which `writer` writes all or part; both are simplified. Appends to
// `composed` the region, if any, that copies that part straight from the writer's input to the
// reader's output. Returns false if no one region can, as when a reshape between two transpositions
// cuts across their axes.
bool ComposeRegions(const CopyRegion& writer, const CopyRegion& reader, CopyRegions& composed);

}  // namespace nnmux
