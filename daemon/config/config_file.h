#pragma once

#include <optional>
#include <string>

#include "daemon/config/config.h"
#include "daemon/config/machine.h"

namespace nnmux {

// The command line. What it gives overrides the file, on a reload too.
struct Flags {
  std::optional<std::string> config;
  std::optional<std::string> socket;
  std::optional<std::string> admin_socket;
  std::optional<int> threads;
  std::optional<std::string> models;
  std::optional<std::string> listen;
  std::optional<std::string> http_listen;
  bool allow_anonymous = false;
  std::optional<std::string> ops;
};

// The defaults for `machine`, then the file if there is one, then the flags. A mistake is reported
// with its line. It looks up users and groups, which can take long.
absl::StatusOr<Config> LoadConfig(const Flags& flags, const Machine& machine);

}  // namespace nnmux
