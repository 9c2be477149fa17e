#include "tests/allocations/count.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

int64_t nnmux::testing::AllocationCount() { return allocations; }

void* operator new(size_t size) {
  ++allocations;
  return std::malloc(std::max<size_t>(size, 1));
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return operator new(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
// Clang's <new> does not declare this one, so it would be hidden from the libraries that call it.
[[gnu::visibility("default")]] void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}
