#pragma once

#include <functional>
#include <string>

#include "base/unique_fd.h"
#include "daemon/local/event_loop.h"
#include "daemon/remote/tcp_connections.h"

namespace nnmux {

// A non-blocking socket that listens on HOST:PORT. It logs that it serves `protocol` there and to
// whom, with the port that the kernel chose if PORT is 0.
absl::StatusOr<UniqueFd> ListenOnTcp(const std::string& address, std::string_view protocol,
                                     const RemoteConfig& config);

// Accepts connections, hands on those that there is room for, and has them swept for as long as
// there are any. It lives on the event loop.
class TcpListener {
 public:
  using Handoff = std::function<void(UniqueFd connection)>;

  TcpListener(EventLoop& loop, UniqueFd socket, TcpConnections& connections, Handoff handoff);

  // Gives up the port. Connections go on.
  void StopListening();

 private:
  void Watch();
  void Accept();

  EventLoop& loop_;
  UniqueFd socket_;
  TcpConnections& connections_;
  const Handoff handoff_;
  EventLoop::Watch listening_;  // Or, while accepting fails, the timer that resumes it.
  EventLoop::Watch sweeping_;
};

}  // namespace nnmux
