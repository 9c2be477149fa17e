// The gRPC services beside nnmux.v1, health and reflection.
#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>
#include <string>
#include <vector>

#include "daemon/grpc/entrance.h"

namespace nnmux {

struct NamedService {
  std::string name;  // In full, as health checks ask for it.
  std::unique_ptr<grpc::Service> service;
};

// The local and the remote server each call it once. A service's handlers block, and do their work
// inside Entrance::Admit(). The daemon's program defines it, so services can lie in any folder.
std::vector<NamedService> MoreServices(Entrance& entrance);

}  // namespace nnmux
