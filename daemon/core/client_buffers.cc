#include "daemon/core/client_buffers.h"

#include <unistd.h>

namespace nnmux {
namespace {

absl::StatusOr<std::shared_ptr<HeldBuffer>> Hold(Charge charge, std::unique_ptr<Buffer> buffer,
                                                 TenantWaiters waiters) {
  auto held = std::make_shared<HeldBuffer>(HeldBuffer{std::move(charge), std::move(buffer)});
  if (!held->buffer->is_dma_buf()) return held;
  held->waiters = std::move(waiters);
  const std::span<std::byte> bytes = held->buffer->bytes();
  held->guard = std::make_unique<FaultGuard>(bytes);
  // A page fault runs the exporter's code, which may sleep. Here that holds up no pool thread.
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const auto* const memory = reinterpret_cast<const volatile char*>(bytes.data());
  for (size_t at = 0; at < bytes.size() && !held->guard->has_faulted(); at += page) memory[at];
  if (held->guard->has_faulted())
    return Unsupported("the dma-buf raises SIGBUS when a CPU reads it");
  return held;
}

}  // namespace

absl::StatusOr<std::shared_ptr<HeldBuffer>> ImportClientBuffer(const Session& session, UniqueFd fd,
                                                               TenantWaiters waiters) {
  Charge charge = session.NewCharge();
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kBuffers));
  const auto admit = [&](size_t size) { return charge.Add(Resource::kBufferBytes, size); };
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer, ImportBuffer(std::move(fd), admit));
  return Hold(std::move(charge), std::move(buffer), std::move(waiters));
}

absl::StatusOr<std::shared_ptr<HeldBuffer>> AllocateClientBuffer(Core& core, const Session& session,
                                                                 uint64_t size,
                                                                 Allocators::Kind kind,
                                                                 TenantWaiters waiters) {
  const std::string& tenant = session.peer().tenant->name;
  Charge charge = session.NewCharge();
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kBuffers));
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kBufferBytes, size));
  Loans::Reservation room;
  if (kind != Allocators::Kind::kMemfd) {
    NNMUX_ASSIGN_OR_RETURN(
        room, core.loans.Reserve(tenant, size, session.account().limit(Resource::kBufferBytes)));
  }
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer, core.allocators.Allocate(size, kind));
  const size_t rounded = buffer->bytes().size();
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kBufferBytes, rounded - size));
  // A memfd has no pages yet, and they are charged to whoever first touches them.
  if (buffer->is_dma_buf()) NNMUX_RETURN_IF_ERROR(core.loans.Record(tenant, buffer->fd(), rounded));
  room.reset();
  return Hold(std::move(charge), std::move(buffer), std::move(waiters));
}

}  // namespace nnmux
