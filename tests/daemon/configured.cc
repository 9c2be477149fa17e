#include "tests/daemon/configured.h"

#include <sys/syscall.h>

#include <csignal>
#include <future>

namespace nnmux::testing {

Client ConnectAs(const Identity& identity, const std::string& socket) {
  const auto connect = [&] {
    // Unlike libc's wrappers, these change one thread alone.
    if (syscall(SYS_setgroups, identity.groups.size(), identity.groups.data()) != 0 ||
        syscall(SYS_setresgid, -1, identity.gid, -1) != 0 ||
        syscall(SYS_setresuid, -1, identity.uid, -1) != 0) {
      throw std::runtime_error("cannot become another user");
    }
    return Client(socket);
  };
  return std::async(std::launch::async, connect).get();
}

bool Works(const Client& client) {
  const Counter counter(client, 3);
  counter.binding.Run();
  return counter.total() == 3;
}

void ConfiguredTest::Start(const std::string& config) {
  OpenFolderToAll(socket());
  daemon_.emplace(std::vector<std::string>{"--config", folder_.Write("nnmux.toml", config)},
                  socket());
}

std::string ConfiguredTest::Reload(const std::string& config) {
  const size_t before = process().Output().size();
  folder_.Write("nnmux.toml", config);
  process().Signal(SIGHUP);
  EXPECT_TRUE(Eventually(
      [&] { return process().Output().find("nnmuxd: reload", before) != std::string::npos; }));
  return process().Output().substr(before);
}

void ConfiguredTest::TearDown() {
  if (!daemon_) return;
  process().Signal(SIGTERM);
  EXPECT_EQ(process().Wait(), 0) << process().Output();
  EXPECT_THAT(process().Output(), Not(HasSubstr("without waiting")));
}

}  // namespace nnmux::testing
