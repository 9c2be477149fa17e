#pragma once

#include <algorithm>

#include "base/checked.h"
#include "kernels/kernel.h"

namespace nnmux {

// Environment::ParallelFor() over single elements, for kernels that can start and stop anywhere in
// a row, so that no shape makes a task long. Cuts fall between vectors and cache lines.
template <typename Body>
Step ParallelForElements(const Environment& environment, int64_t elements,
                         double nanoseconds_per_element, Body body) {
  constexpr int64_t kGroup = 64;
  return environment.ParallelFor(
      DivideRoundingUp(elements, kGroup), nanoseconds_per_element * kGroup,
      [elements, body = std::move(body)](const Task& task, int64_t begin, int64_t end) {
        body(task, begin * kGroup, std::min(end * kGroup, elements));
      });
}

}  // namespace nnmux
