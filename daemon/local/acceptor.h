#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/core.h"
#include "daemon/local/event_loop.h"
#include "daemon/local/lent_socket.h"
#include "daemon/local/local_client.h"
#include "daemon/local/socket_file.h"

namespace nnmux {

// Accepts connections on one of the daemon's sockets, opens a session for each that asks
// (shm/channel.h), and passes them all on to gRPC. It lives on the event loop. Destroying it ends
// those sessions.
class Acceptor {
 public:
  using GrpcHandoff = std::function<void(UniqueFd connection)>;

  Acceptor(Core& core, EventLoop& loop, GrpcHandoff to_grpc, std::shared_ptr<SocketFile> socket);
  ~Acceptor();

  // Lets go of the socket, so that another daemon can start. Sessions go on.
  void StopListening();
  // Ends every session and connection.
  void TurnOut(std::string_view reason);

 private:
  // A connection that has not yet sent a byte.
  struct Newcomer {
    UniqueFd fd;
    absl::StatusOr<Peer> peer;  // Or why it will be refused.
    std::optional<Charge> charge;
    EventLoop::Watch readable;
    EventLoop::Watch timeout;
  };

  // A connection without a session.
  struct HandedOver {
    std::shared_ptr<Tenant> tenant;  // A tenant that had gone would come back with nothing charged.
    Charge charge;
    LentSocket socket;
  };

  void WatchListener();
  void Pause();
  void Accept();
  void Shed();
  absl::Status Admit(UniqueFd fd);
  void Sort(int fd);
  absl::Status Greet(Newcomer& newcomer);
  void ForgetClosed();

  Core& core_;
  EventLoop& loop_;
  const GrpcHandoff to_grpc_;
  std::shared_ptr<SocketFile> socket_;
  EventLoop::Watch listening_;  // Or, while accepting fails, the timer that resumes it.
  UniqueFd spare_fd_;
  std::map<int, Newcomer> newcomers_;
  std::vector<HandedOver> handed_over_;
  std::map<uint64_t, std::unique_ptr<LocalClient>> clients_;
  uint64_t next_client_ = 0;
};

}  // namespace nnmux
