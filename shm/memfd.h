// Memfds and their mappings: the part that buffers, model files and the ring have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/status.h"
#include "base/unique_fd.h"

namespace nnmux {

// Owns a mapping of a whole file.
class Mapping {
 public:
  // kRead sees others' writes too, and suits a memfd with any seals. Exporters of dma-bufs take
  // only the other two.
  enum class Access { kRead, kShare, kShareReadOnly };

  static absl::StatusOr<Mapping> Create(int fd, size_t size, Access access);

  std::span<std::byte> bytes() const { return {memory_.get(), memory_.get_deleter().size}; }

 private:
  struct Unmapper {
    size_t size;
    void operator()(std::byte* memory) const;
  };

  Mapping(std::byte* memory, size_t size) : memory_(memory, Unmapper{size}) {}

  std::unique_ptr<std::byte, Unmapper> memory_;
};

// An empty memfd that takes seals.
absl::StatusOr<UniqueFd> CreateMemfd(const char* name);

// A zero-filled memfd whose size is sealed.
absl::StatusOr<UniqueFd> CreateSizedMemfd(const char* name, size_t size);

struct MemfdInfo {
  size_t size = 0;
  int seals = 0;
  uint64_t inode = 0;
};

// Accepts only a memfd that can never shrink, so that no access within `size` can raise SIGBUS.
// Safe on any fd: it never waits for a file system that a peer controls.
absl::StatusOr<MemfdInfo> InspectMemfd(int fd);

}  // namespace nnmux
