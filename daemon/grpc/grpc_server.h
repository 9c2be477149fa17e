#pragma once

#include <memory>

#include "base/unique_fd.h"
#include "daemon/core/core.h"

namespace nnmux {

// Serves nnmux.v1, health and reflection on threads of its own. A process can have only one.
class GrpcServer {
 public:
  // `memory` is the machine's, of which messages on their way may take a part.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(Core& core, uint64_t memory);

  // Cancels the calls that are left and waits for them, which a load can make long.
  virtual ~GrpcServer() = default;

  // Takes a connected, non-blocking Unix socket.
  virtual void Serve(UniqueFd connection) = 0;
  // Tells those who watch the daemon's health that it has begun to drain.
  virtual void AnnounceDrain() = 0;
};

}  // namespace nnmux
