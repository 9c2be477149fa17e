// The C API's functions for buffers.
#include <fcntl.h>

#include "client/lib/c_support.h"
#include "shm/dma_buf.h"

using namespace nnmux;
using namespace nnmux::client;

namespace {

using BufferOr = absl::StatusOr<std::shared_ptr<SharedBuffer>>;

static_assert(NNMUX_MEMFD == static_cast<int>(channel::Allocator::kMemfd) &&
              NNMUX_READ_WRITE == static_cast<int>(CpuAccess::kReadWrite));

nnmux_code Bracket(decltype(BeginCpuAccess) sync, nnmux_buffer* buffer, nnmux_access access) {
  return Guard({{buffer, "buffer"}}, [&]() -> absl::Status {
    if (access < NNMUX_READ || access > NNMUX_READ_WRITE) {
      return Invalid("access is ", access, ", expected NNMUX_READ, NNMUX_WRITE or both");
    }
    const Buffer& memory = buffer->shared->memory();
    if (access != NNMUX_READ && !memory.writable()) return Invalid("the buffer is read-only");
    if (!memory.is_dma_buf()) return absl::OkStatus();
    return sync(memory.fd(), static_cast<CpuAccess>(access));
  });
}

}  // namespace

nnmux_code nnmux_buffer_create(nnmux_client* client, size_t size, nnmux_buffer** buffer) {
  return Produce(buffer, {{client, "client"}},
                 [&] { return SharedBuffer::Share(client->connection, CreateBuffer(size)); });
}

nnmux_code nnmux_buffer_allocate(nnmux_client* client, size_t size, nnmux_allocator allocator,
                                 nnmux_buffer** buffer) {
  return Produce(buffer, {{client, "client"}}, [&] {
    return SharedBuffer::Allocate(client->connection, size,
                                  static_cast<channel::Allocator>(allocator));
  });
}

nnmux_code nnmux_buffer_import(nnmux_client* client, int fd, nnmux_buffer** buffer) {
  return Produce(buffer, {{client, "client"}}, [&]() -> BufferOr {
    UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (!copy.valid() && errno == EBADF) return Invalid("fd ", fd, " is not open");
    if (!copy.valid()) return ErrnoStatus(Cat("fd ", fd));
    return SharedBuffer::Share(client->connection, ImportBuffer(std::move(copy)));
  });
}

void nnmux_buffer_free(nnmux_buffer* buffer) { Free(buffer); }

void* nnmux_buffer_data(const nnmux_buffer* buffer) {
  return buffer == nullptr ? nullptr : buffer->shared->bytes().data();
}

size_t nnmux_buffer_size(const nnmux_buffer* buffer) {
  return buffer == nullptr ? 0 : buffer->shared->bytes().size();
}

int nnmux_buffer_fd(const nnmux_buffer* buffer) {
  return buffer == nullptr ? -1 : buffer->shared->memory().fd();
}

int nnmux_buffer_is_dma_buf(const nnmux_buffer* buffer) {
  return buffer != nullptr && buffer->shared->memory().is_dma_buf() ? 1 : 0;
}

int nnmux_buffer_is_writable(const nnmux_buffer* buffer) {
  return buffer != nullptr && buffer->shared->memory().writable() ? 1 : 0;
}

nnmux_code nnmux_buffer_begin_access(nnmux_buffer* buffer, nnmux_access access) {
  return Bracket(BeginCpuAccess, buffer, access);
}

nnmux_code nnmux_buffer_end_access(nnmux_buffer* buffer, nnmux_access access) {
  return Bracket(EndCpuAccess, buffer, access);
}
