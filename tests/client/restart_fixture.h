// A daemon that a test can kill and start again at the same socket.
#pragma once

#include <poll.h>

#include <csignal>
#include <optional>

#include "tests/daemon/fixture.h"

namespace nnmux::testing {

inline bool IsReadable(int fd, int timeout_ms = 0) {
  pollfd entry = {.fd = fd, .events = POLLIN};
  return poll(&entry, 1, timeout_ms) == 1;
}

inline Floats Infer(const api::Model& model, const Floats& x, const CallOptions& options = {}) {
  return model.Infer({api::TensorView::Of(x, {std::ssize(x)})}, options)[0].ToVector<float>();
}

class RestartTest : public ::testing::Test {
 protected:
  RestartTest() {
    std::filesystem::create_directory(folder_ / "models");
    Start();
  }

  void Start() {
    daemon_.emplace(std::vector<std::string>{"--threads", "2", "--models", folder_ / "models"},
                    socket_);
  }
  void Stop(int signal = SIGKILL) {
    process().Signal(signal);
    process().Wait();
  }
  void Restart(int signal = SIGKILL) {
    Stop(signal);
    Start();
  }
  Process& process() { return daemon_->process(); }
  // For tests of calls that find no daemon.
  Client Impatient() const { return Client(socket_, {std::chrono::milliseconds(30)}); }

  TempFolder folder_;
  const std::string socket_ = folder_ / "nnmux.sock";
  std::optional<TestDaemon> daemon_;
};

}  // namespace nnmux::testing
