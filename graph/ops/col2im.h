#pragma once

#include "graph/ops/window.h"

namespace nnmux {

// The window whose patches a Col2Im node sums: its `input` extents are the image's, and its
// `output` extents count the patches. The node's control inputs must be constant.
absl::StatusOr<Window> Col2ImWindow(const Node& node);

}  // namespace nnmux
