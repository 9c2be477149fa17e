#include "base/aligned_bytes.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace nnmux {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// AddressSanitizer sees overruns only in heap blocks.
#if defined(__SANITIZE_ADDRESS__)
constexpr size_t kSmallestMapping = size_t{256} << 20;
#else
constexpr size_t kSmallestMapping = size_t{256} << 10;
#endif

}  // namespace

absl::StatusOr<AlignedBytes> AlignedBytes::Allocate(size_t size) {
  void* memory = nullptr;
  if (size >= kSmallestMapping) {
    memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return OverLimit("out of memory for ", size, " bytes");
    if (size >= kHugePage) madvise(memory, size, MADV_HUGEPAGE);
  } else {
    if (posix_memalign(&memory, kAlignment, std::max<size_t>(size, 1)) != 0) {
      return OverLimit("out of memory for ", size, " bytes");
    }
    std::memset(memory, 0, size);
  }
  AlignedBytes bytes;
  bytes.memory_ = {memory, Deleter{size}};
  return bytes;
}

void AlignedBytes::Deleter::operator()(void* memory) const {
  if (size >= kSmallestMapping) {
    munmap(memory, size);
  } else {
    std::free(memory);
  }
}

}  // namespace nnmux
