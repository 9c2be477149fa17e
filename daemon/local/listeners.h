#pragma once

#include <map>
#include <memory>
#include <string>

#include "daemon/local/acceptor.h"

namespace nnmux {

// The sockets of the configuration's tenants. Making and changing them can block.
struct TenantSockets {
  struct Socket {
    std::string tenant;
    SocketAccess access;
    std::shared_ptr<SocketFile> file;
  };

  // Those of `config`, which share the files that this has. New files go with the result.
  absl::StatusOr<TenantSockets> Successors(const TenantsConfig& config) const;
  // Gives each file that `previous` has too its mode and group, if they differ.
  absl::Status ChangeAccessFrom(const TenantSockets& previous) const;

  std::map<std::string, Socket> by_path;
};

// Serves all of the daemon's sockets. It lives on the event loop.
class Listeners {
 public:
  Listeners(Core& core, EventLoop& loop, Acceptor::GrpcHandoff to_grpc)
      : core_(core), loop_(loop), to_grpc_(std::move(to_grpc)) {}

  // For the clients' socket or the administrator's, before the first Commit().
  void Add(std::shared_ptr<SocketFile> file, const Door& door);
  // Puts `config` in force. The clients of a socket that has gone, or is now another tenant's, are
  // turned out.
  void Commit(TenantSockets sockets, const TenantsConfig& config);
  // Gives up the sockets' names, so that another daemon can start. Sessions go on.
  void StopListening();

  const TenantSockets& tenant_sockets() const { return tenant_sockets_; }

 private:
  Core& core_;
  EventLoop& loop_;
  const Acceptor::GrpcHandoff to_grpc_;
  TenantSockets tenant_sockets_;
  std::map<std::string, Door> doors_;          // By BoundName().
  std::map<std::string, Acceptor> acceptors_;  // The same.
};

}  // namespace nnmux
