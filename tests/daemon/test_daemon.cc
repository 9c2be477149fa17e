#include "tests/daemon/test_daemon.h"

namespace nnmux::testing {
namespace {

std::vector<std::string> DaemonCommand(std::vector<std::string> flags, const std::string& socket,
                                       const TempFolder& folder,
                                       const std::vector<std::string>& environment) {
  flags.insert(flags.begin(), {DaemonProgram(), "--socket", socket});
  flags.insert(flags.begin(), environment.begin(), environment.end());
  flags.insert(flags.begin(), {"/usr/bin/env", "CACHE_DIRECTORY=" + folder.path()});
  return flags;
}

}  // namespace

std::string DaemonProgram() { return NNMUX_DAEMON; }

TestDaemon::TestDaemon(std::vector<std::string> flags, std::string socket,
                       const std::vector<std::string>& environment)
    : socket_(socket.empty() ? folder_ / "nnmux.sock" : std::move(socket)),
      process_(DaemonCommand(std::move(flags), socket_, folder_, environment)) {
  const auto listening = [&] {
    return process_.Output().find("listening on") != std::string::npos;
  };
  Eventually([&] { return listening() || !process_.IsRunning(); });
  if (!listening()) throw std::runtime_error("nnmuxd did not start: " + process_.Output());
}

std::string TestDaemon::admin_socket() const {
  const std::string log = process_.Output();
  const std::string label = "administration socket: ";
  if (log.find(label) == std::string::npos) throw std::runtime_error("there is none: " + log);
  const size_t begin = log.find(label) + label.size();
  return log.substr(begin, log.find('\n', begin) - begin);
}

}  // namespace nnmux::testing
