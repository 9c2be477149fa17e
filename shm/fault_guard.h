#pragma once

#include <cstddef>
#include <span>

namespace nnmux {

// Keeps the process alive if a mapping raises SIGBUS, as that of a dma-buf does once its device has
// gone or its driver has taken the memory back. The whole mapping then turns into private zeros,
// and the access goes on. The first guard installs a handler, which passes other faults on; so this
// is for programs, not libraries. It must go before the mapping does. Thread-safe.
class FaultGuard {
 public:
  explicit FaultGuard(std::span<std::byte> mapping);
  FaultGuard(const FaultGuard&) = delete;
  FaultGuard& operator=(const FaultGuard&) = delete;
  ~FaultGuard();

  // If so, nothing read from the mapping can be believed, and what is written to it is lost.
  bool has_faulted() const;

  struct Range;

 private:
  Range& range_;
};

}  // namespace nnmux
