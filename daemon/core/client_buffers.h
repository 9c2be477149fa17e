// How a session comes to hold a buffer. With a dma-buf these can take long, and need `waiters`.
#pragma once

#include <memory>

#include "daemon/core/core.h"

namespace nnmux {

absl::StatusOr<std::shared_ptr<HeldBuffer>> ImportClientBuffer(const Session& session, UniqueFd fd,
                                                               TenantWaiters waiters);

absl::StatusOr<std::shared_ptr<HeldBuffer>> AllocateClientBuffer(Core& core, const Session& session,
                                                                 uint64_t size,
                                                                 Allocators::Kind kind,
                                                                 TenantWaiters waiters);

}  // namespace nnmux
