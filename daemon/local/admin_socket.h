#pragma once

#include <memory>

#include "daemon/local/socket_file.h"

namespace nnmux {

// Listens where `config` says, or else where the command will look (shm/addresses.h). Fails with
// ALREADY_EXISTS if another daemon has the place.
absl::StatusOr<std::shared_ptr<SocketFile>> CreateAdminSocket(const Config& config);

}  // namespace nnmux
