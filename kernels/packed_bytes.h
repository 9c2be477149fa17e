#pragma once

#include "base/aligned_bytes.h"
#include "graph/growth.h"

namespace nnmux {

// Memory for a kernel's own copy of its weights, which padding can make many times their size. It
// must fit the thread's GrowthLimit. Whoever keeps the kernel counts its packed_bytes().
inline absl::StatusOr<AlignedBytes> AllocatePacked(size_t bytes) {
  NNMUX_RETURN_IF_ERROR(GrowthLimit::Check(bytes));
  GrowthLimit::Spend(bytes);
  return AlignedBytes::Allocate(bytes);
}

}  // namespace nnmux
