#pragma once

#include <string>

#include "base/status.h"

namespace nnmux {

struct ServerOptions {
  std::string socket = "/run/nnmux/nnmux.sock";
  int threads = 0;     // 0 for one on each CPU that the process may use.
  std::string models;  // A folder, or empty.
};

// Sets the process up as the daemon, serves until SIGTERM or SIGINT, drains and returns.
absl::Status RunServer(const ServerOptions& options);

}  // namespace nnmux
