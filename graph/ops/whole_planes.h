#pragma once

#include <algorithm>

#include "graph/graph.h"

namespace nnmux {

// Whether a channels-first pool has one window, which is exactly its input's plane.
inline bool AveragesWholePlanes(const Node& pool) {
  if (!pool.HasShapes() || pool.output()->count() == 0) return false;
  const Shape& input = pool.input_shape(0);
  const Ints pads = pool.attributes.IntList("pads");
  return pool.attributes.IntList("kernel_shape") == Ints(input.begin() + 2, input.end()) &&
         pool.output()->count() == input[0] * input[1] && !pool.attributes.Has("auto_pad") &&
         std::ranges::count(pads, 0) == std::ssize(pads);
}

}  // namespace nnmux
