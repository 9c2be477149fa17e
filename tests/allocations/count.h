// Linking this replaces the program's operator new with one that counts.
#pragma once

#include <cstdint>

namespace nnmux::testing {

// So far, on all threads.
int64_t AllocationCount();

}  // namespace nnmux::testing
