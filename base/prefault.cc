#include "base/prefault.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

namespace nnmux {

void Prefault(void* memory, size_t size) {
  // Smaller blocks come from the heap, mostly mapped already. Larger ones have huge pages, and
  // would leave the cache between being cleared and being written.
  constexpr size_t kLeast = size_t{256} << 10;
  constexpr size_t kMost = size_t{8} << 20;
  // Other threads cannot map or unmap anything during a call, so each takes only about 100 µs.
  constexpr size_t kBatch = size_t{256} << 10;
  if (size < kLeast || size > kMost) return;
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  for (size_t at = -reinterpret_cast<uintptr_t>(memory) % page; at < size; at += kBatch) {
    // Before Linux 5.14 this fails, and the pages fault as usual.
    madvise(static_cast<std::byte*>(memory) + at, std::min(kBatch, size - at), MADV_POPULATE_WRITE);
  }
}

}  // namespace nnmux
