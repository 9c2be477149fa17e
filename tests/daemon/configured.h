// For tests of a daemon that has a configuration file, and clients who are other users.
#pragma once

#include <sys/types.h>

#include <optional>

#include "tests/daemon/fixture.h"

namespace nnmux::testing {

struct Identity {
  uid_t uid;
  gid_t gid = uid;
  std::vector<gid_t> groups = {};
};

// Connects as another user, which only root can do.
Client ConnectAs(const Identity& identity, const std::string& socket);

// Whether a model that `client` loads gives the right answer.
bool Works(const Client& client);

class ConfiguredTest : public ::testing::Test {
 protected:
  // Relative paths in `config` are in `folder_`, which everyone may enter.
  void Start(const std::string& config);
  // Returns what the daemon logged about it.
  std::string Reload(const std::string& config);
  // The daemon must exit cleanly.
  void TearDown() override;

  std::string socket() const { return folder_ / "nnmux.sock"; }
  Process& process() { return daemon_->process(); }

  TempFolder folder_;
  std::optional<TestDaemon> daemon_;
};

}  // namespace nnmux::testing
