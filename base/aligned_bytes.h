#pragma once

#include <cstddef>
#include <memory>

#include "base/status.h"

namespace nnmux {

// A cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

// Owns zero-filled private memory aligned to kAlignment. Large blocks are mappings of their own:
// they cost nothing until touched, use huge pages where they can, and go back to the system when
// freed.
class AlignedBytes {
 public:
  static absl::StatusOr<AlignedBytes> Allocate(size_t size);

  AlignedBytes() = default;

  template <typename T = std::byte>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }
  size_t size() const { return memory_ ? memory_.get_deleter().size : 0; }

 private:
  struct Deleter {
    size_t size;
    void operator()(void* memory) const;
  };
  std::unique_ptr<void, Deleter> memory_{nullptr, Deleter{0}};
};

}  // namespace nnmux
