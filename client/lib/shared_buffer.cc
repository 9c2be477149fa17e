#include "client/lib/shared_buffer.h"

namespace nnmux::client {

absl::StatusOr<std::shared_ptr<SharedBuffer>> SharedBuffer::Share(
    const std::shared_ptr<Connection>& connection, absl::StatusOr<std::unique_ptr<Buffer>> buffer) {
  std::shared_ptr<SharedBuffer> shared(new SharedBuffer(connection));
  NNMUX_ASSIGN_OR_RETURN(shared->buffer_, std::move(buffer));
  if (connection->is_remote()) return shared;
  NNMUX_ASSIGN_OR_RETURN(const auto session, connection->Live());
  NNMUX_RETURN_IF_ERROR(shared->In(session).status());
  return shared;
}

absl::StatusOr<std::shared_ptr<SharedBuffer>> SharedBuffer::Allocate(
    const std::shared_ptr<Connection>& connection, size_t size, channel::Allocator allocator) {
  if (connection->is_remote()) {
    if (allocator == channel::Allocator() || allocator == channel::Allocator::kMemfd) {
      return Share(connection, CreateBuffer(size));
    }
    return Unsupported(
        "a remote daemon cannot allocate a dma-buf here; use NNMUX_BEST_ALLOCATOR, "
        "or import one");
  }
  std::shared_ptr<SharedBuffer> shared(new SharedBuffer(connection));
  NNMUX_ASSIGN_OR_RETURN(const auto session, connection->Live());
  NNMUX_ASSIGN_OR_RETURN(
      Session::Response response,
      session->Exchange({channel::Kind::kAllocateBuffer, static_cast<uint32_t>(allocator), size}));
  shared->Adopt(session, response.reply.handle);
  NNMUX_ASSIGN_OR_RETURN(shared->buffer_, ImportBuffer(std::move(response.fd)));
  return shared;
}

absl::StatusOr<Handle> SharedBuffer::Create(const std::shared_ptr<Session>& session) {
  return session->SendFd(channel::Kind::kAddBuffer, buffer_->fd());
}

}  // namespace nnmux::client
