// The gRPC services beside nnmux.v1, health and reflection.
#pragma once

#include <grpcpp/impl/service_type.h>

#include <functional>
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
// inside Entrance::Admit().
using MoreServices = std::function<std::vector<NamedService>(Entrance& entrance)>;

}  // namespace nnmux
