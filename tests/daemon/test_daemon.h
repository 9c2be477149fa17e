#pragma once

#include <string>
#include <vector>

#include "tests/daemon/process.h"

namespace nnmux::testing {

std::string DaemonProgram();

// A real nnmuxd for one test or benchmark. Throws if it does not start.
class TestDaemon {
 public:
  // Returns once it is listening. An empty `socket` means one in a new folder. `environment` holds
  // entries NAME=value.
  explicit TestDaemon(std::vector<std::string> flags = {"--threads", "2"}, std::string socket = "",
                      const std::vector<std::string>& environment = {});

  const std::string& socket() const { return socket_; }
  std::string admin_socket() const;
  Process& process() { return process_; }

 private:
  TempFolder folder_;
  std::string socket_;
  Process process_;
};

}  // namespace nnmux::testing
