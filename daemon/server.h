#pragma once

#include "base/status.h"
#include "daemon/config/config_file.h"

namespace nnmux {

// Sets the process up as the daemon, serves until SIGTERM or SIGINT, drains and returns.
// SIGHUP reloads the configuration. Sockets that systemd passes replace those of `flags`.
absl::Status RunServer(Flags flags);

}  // namespace nnmux
