#include "tests/daemon/test_daemon.h"

namespace nnmux::testing {
namespace {

std::vector<std::string> DaemonCommand(std::vector<std::string> flags, const std::string& socket) {
  flags.insert(flags.begin(), {DaemonProgram(), "--socket", socket});
  return flags;
}

}  // namespace

std::string DaemonProgram() { return NNMUX_DAEMON; }

TestDaemon::TestDaemon(std::vector<std::string> flags, std::string socket)
    : socket_(socket.empty() ? folder_ / "nnmux.sock" : std::move(socket)),
      process_(DaemonCommand(std::move(flags), socket_)) {
  const auto listening = [&] {
    return process_.Output().find("listening on") != std::string::npos;
  };
  Eventually([&] { return listening() || !process_.IsRunning(); });
  if (!listening()) throw std::runtime_error("nnmuxd did not start: " + process_.Output());
}

}  // namespace nnmux::testing
