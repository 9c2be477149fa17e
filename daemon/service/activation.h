#pragma once

#include <memory>

#include "daemon/local/socket_file.h"

namespace nnmux {

// The listening sockets that the service manager passed to this process. Either may be null.
struct ActivatedSockets {
  // The one named "admin" is the administrator's, and one of any other name the clients'.
  // It changes the environment, so call it once, before any thread is started.
  static absl::StatusOr<ActivatedSockets> Take();

  std::shared_ptr<SocketFile> clients;
  std::shared_ptr<SocketFile> admin;
};

}  // namespace nnmux
