#pragma once

#include "base/status.h"
#include "daemon/config/config.h"

namespace nnmux {

// Sets the process up as the daemon, serves until SIGTERM or SIGINT, drains and returns.
absl::Status RunServer(const Config& config);

}  // namespace nnmux
