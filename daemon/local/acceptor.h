#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/core/core.h"
#include "daemon/local/event_loop.h"
#include "daemon/local/local_client.h"
#include "daemon/local/socket_file.h"

namespace nnmux {

// Accepts connections on the daemon's socket, opens a session for each that asks (shm/channel.h),
// and passes them all on to gRPC. It lives on the event loop. Destroying it ends those sessions.
class Acceptor {
 public:
  using GrpcHandoff = std::function<void(UniqueFd connection)>;

  Acceptor(Core& core, EventLoop& loop, GrpcHandoff to_grpc)
      : core_(core), loop_(loop), to_grpc_(std::move(to_grpc)) {}
  ~Acceptor();

  absl::Status Listen(const std::string& path);
  // Gives up the socket's name, so that another daemon can start. Sessions go on.
  void StopListening();

 private:
  // A connection that has not yet sent a byte.
  struct Newcomer {
    Charge charge;
    Peer peer;
    UniqueFd fd;
    EventLoop::Watch readable;
    EventLoop::Watch timeout;
  };

  // A connection that gRPC owns, and closes without telling. Its cookie shows whether `fd` is still
  // that socket.
  struct HandedOver {
    Charge charge;
    int fd;
    uint64_t cookie;
  };

  absl::Status WatchListener();
  void Accept();
  void Shed();
  absl::Status Admit(UniqueFd fd);
  void Sort(int fd);
  absl::Status Greet(const Newcomer& newcomer);

  Core& core_;
  EventLoop& loop_;
  const GrpcHandoff to_grpc_;
  std::unique_ptr<SocketFile> socket_;
  EventLoop::Watch listening_;  // Or, while accepting fails, the timer that resumes it.
  UniqueFd spare_fd_;
  std::map<int, Newcomer> newcomers_;
  std::vector<HandedOver> handed_over_;
  std::map<uint64_t, std::unique_ptr<LocalClient>> clients_;
  uint64_t next_client_ = 0;
};

}  // namespace nnmux
