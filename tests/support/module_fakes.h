// Stand-ins for what a worker gives to a module.
#pragma once

#include <map>

#include "backends/module.h"
#include "shm/buffer.h"

namespace nnmux::testing {

struct MemoryCache final : CompileCache {
  std::optional<std::string> Get(std::string_view key) override {
    const auto found = entries.find(key);
    return found != entries.end() ? std::optional(found->second) : std::nullopt;
  }
  void Put(std::string_view key, std::string_view entry) override {
    entries[std::string(key)] = entry;
  }

  std::map<std::string, std::string, std::less<>> entries;
};

struct PretendDmaBuf final : Buffer {
  std::span<std::byte> bytes() const override { return memfd->bytes(); }
  int fd() const override { return memfd->fd(); }
  uint64_t identity() const override { return memfd->identity(); }
  bool is_dma_buf() const override { return pretends; }

  std::unique_ptr<Buffer> memfd = CreateBuffer(size_t{64} << 10).value();
  bool pretends = true;
};

}  // namespace nnmux::testing
