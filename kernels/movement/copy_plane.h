// The two innermost loops of a strided copy, in SIMD.
#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/ops/strided_copy.h"

namespace nnmux {

// Copies outer.extent * inner.extent cells of `cell` contiguous bytes. Strides are in bytes.
struct CopyPlane {
  CopyAxis outer;
  CopyAxis inner;
  int64_t cell = 1;
};

// Touches no byte before the plane's first cell or after its last, and writes only its cells.
using PlaneCopier = void (*)(const CopyPlane& plane, const std::byte* from, std::byte* to);

// The fastest copier for this very plane on this machine.
PlaneCopier ChoosePlaneCopier(const CopyPlane& plane);

}  // namespace nnmux
