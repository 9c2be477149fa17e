#pragma once

#include <memory>

#include "client/lib/connection.h"
#include "shm/buffer.h"

namespace nnmux::client {

// A buffer that both this process and the daemon have mapped.
class SharedBuffer {
 public:
  static absl::StatusOr<std::shared_ptr<SharedBuffer>> Share(
      const std::shared_ptr<Connection>& connection,
      absl::StatusOr<std::unique_ptr<Buffer>> buffer) {
    NNMUX_RETURN_IF_ERROR(buffer.status());
    NNMUX_ASSIGN_OR_RETURN(const Handle handle,
                           connection->SendFd(channel::Kind::kAddBuffer, (*buffer)->fd()));
    return std::make_shared<SharedBuffer>(connection, handle, *std::move(buffer));
  }

  SharedBuffer(std::shared_ptr<Connection> connection, Handle handle,
               std::unique_ptr<Buffer> buffer)
      : remote_(std::move(connection), handle), buffer_(std::move(buffer)) {}

  const Remote& remote() const { return remote_; }
  std::span<std::byte> bytes() const { return buffer_->bytes(); }

 private:
  const Remote remote_;
  const std::unique_ptr<Buffer> buffer_;
};

}  // namespace nnmux::client
