#include <memory>

#include "CLI/CLI.hpp"
#include "client/cli/commands.h"
#include "client/cli/management.h"

namespace nnmux::cli {

void AddMonitorCommands(CLI::App& app, Action& action) {
  const auto json = std::make_shared<bool>();
  CLI::App& status = *app.add_subcommand("status", "Show the daemon's clients and models");
  status.add_flag("--json", *json, "Print one JSON object");
  status.callback([&action, json] { action = [json] { return ShowStatus(*json); }; });
}

}  // namespace nnmux::cli
