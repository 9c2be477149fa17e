#pragma once

#include <cstddef>

namespace nnmux {

// A hint that all of this private memory is about to be written. The kernel then maps its pages in
// batches, for less than a fault on each would cost.
void Prefault(void* memory, size_t size);

}  // namespace nnmux
