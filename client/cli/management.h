// The subcommands that watch and manage the daemon.
#pragma once

#include <functional>

#include "base/status.h"
#include "nnmux/nnmux.hpp"

namespace CLI {
class App;
}

namespace nnmux::cli {

// What the command line asked for. It prints its result, and fails as those in commands.h do.
using Action = std::function<absl::Status()>;

// These add subcommands that set `action` when they are chosen.
void AddMonitorCommands(CLI::App& app, Action& action);  // status, top, trace, metrics
void AddModelCommands(CLI::App& app, Action& action);    // model ...
void AddOpCommands(CLI::App& app, Action& action);       // op ...

// The socket that an environment variable names, or empty.
std::string AddressIn(const char* variable);

// A connection to the daemon's administration socket. Throws an error that says why not.
Client ConnectAsAdministrator();
// That if this user may have it, and else an ordinary connection.
Client ConnectWithWidestView();

}  // namespace nnmux::cli
