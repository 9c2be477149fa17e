#pragma once

#include "base/status.h"
#include "daemon/config/config_file.h"

namespace nnmux {

// Sets the process up as the daemon, serves until SIGTERM or SIGINT, drains and returns.
// SIGHUP reloads the configuration.
absl::Status RunServer(const Flags& flags);

}  // namespace nnmux
