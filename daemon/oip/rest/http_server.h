#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "base/unique_fd.h"
#include "daemon/oip/protocol.h"
#include "daemon/remote/tcp_connections.h"

namespace nnmux::oip {

// Serves REST, with a thread for each connection and none otherwise. Thread-safe.
class HttpServer {
 public:
  HttpServer(Protocol& protocol, const RemoteConfig& limits)
      : protocol_(protocol), limits_(limits), connections_(limits) {}
  // Hangs up on every client, and waits for their calls, which a load can make long.
  ~HttpServer();

  TcpConnections& connections() { return connections_; }
  // Takes a non-blocking socket that connections() has admitted.
  void Serve(UniqueFd socket);

 private:
  void Run(UniqueFd socket, std::shared_ptr<TcpConnection> connection);

  Protocol& protocol_;
  const RemoteConfig limits_;
  TcpConnections connections_;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::map<int, std::thread> threads_;  // By their sockets.
  std::thread last_ended_;              // The next to end joins it.
};

}  // namespace nnmux::oip
