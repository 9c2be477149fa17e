#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "base/status.h"
#include "base/unique_fd.h"

namespace nnmux {

// Mapped memory that another process shares, and may write at any moment. Its size is fixed.
class Buffer {
 public:
  virtual ~Buffer() = default;

  // Page-aligned.
  virtual std::span<std::byte> bytes() const = 0;
  virtual int fd() const = 0;
  // Equal for two buffers over the same memory.
  virtual uint64_t identity() const = 0;
  // If so, a CPU's access to bytes() is bracketed as dma_buf.h says. Otherwise it is a memfd.
  virtual bool is_dma_buf() const { return false; }
  // If not, a write to bytes() raises SIGSEGV.
  virtual bool writable() const { return true; }
};

// A zero-filled memfd whose size is sealed.
absl::StatusOr<std::unique_ptr<Buffer>> CreateBuffer(size_t size,
                                                     const char* name = "nnmux-buffer");

// Maps the whole of an untrusted fd, which must be a dma-buf or a memfd sealed against shrinking,
// and may be read-only. `admit`, if given, may refuse the size before anything is mapped.
absl::StatusOr<std::unique_ptr<Buffer>> ImportBuffer(
    UniqueFd fd, const std::function<absl::Status(size_t)>& admit = nullptr);

}  // namespace nnmux
