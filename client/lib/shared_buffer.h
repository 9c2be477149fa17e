#pragma once

#include <memory>

#include "client/lib/remote.h"
#include "shm/buffer.h"

namespace nnmux::client {

// A buffer that both this process and the daemon have mapped. The memory outlives the daemon. A
// remote daemon never learns of it.
class SharedBuffer final : public Remote {
 public:
  static absl::StatusOr<std::shared_ptr<SharedBuffer>> Share(
      const std::shared_ptr<Connection>& connection,
      absl::StatusOr<std::unique_ptr<Buffer>> buffer);
  // The daemon makes it.
  static absl::StatusOr<std::shared_ptr<SharedBuffer>> Allocate(
      const std::shared_ptr<Connection>& connection, size_t size, channel::Allocator allocator);

  const Buffer& memory() const { return *buffer_; }
  std::span<std::byte> bytes() const { return buffer_->bytes(); }

 private:
  explicit SharedBuffer(std::shared_ptr<Connection> connection)
      : Remote(std::move(connection), "buffer") {}

  absl::StatusOr<Handle> Create(const std::shared_ptr<Session>& session) override;

  std::unique_ptr<Buffer> buffer_;
};

}  // namespace nnmux::client
