#pragma once

#include <memory>

#include "base/unique_fd.h"
#include "daemon/core/core.h"
#include "daemon/grpc/services.h"
#include "daemon/remote/remote_access.h"
#include "daemon/remote/tcp_connections.h"

namespace nnmux {

// Serves nnmux.v1, health, reflection and more on threads of its own. Remote clients have other
// threads and other memory than local ones. A process can have only one.
class GrpcServer {
 public:
  // `memory` is the machine's, of which messages on their way may take a part.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(Core& core, RemoteAccess& access,
                                                           const RemoteConfig& remote,
                                                           uint64_t memory,
                                                           const MoreServices& more);

  // Cancels the calls that are left and waits for them, which a load can make long.
  virtual ~GrpcServer() = default;

  // Takes a connected, non-blocking Unix socket.
  virtual void Serve(UniqueFd connection) = 0;
  // Takes a TCP one that remote_connections() has admitted. It needs RemoteConfig::listen.
  virtual void ServeRemote(UniqueFd connection) = 0;
  virtual TcpConnections& remote_connections() = 0;
  // Tells those who watch the daemon's health that it is no longer ready. Later calls do nothing.
  virtual void UpdateHealth() = 0;
};

}  // namespace nnmux
