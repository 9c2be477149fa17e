#pragma once

#include "base/status.h"
#include "base/unique_fd.h"

namespace nnmux::client {

// The socket on which a binding hears that a run has ended, and the fd that the application polls
// for that. Each session has a socket of its own. Putting the new one at the old one's number would
// drop it from the application's epoll sets, so the application gets an epoll fd that holds it.
class Notifier {
 public:
  // -1 if it has none.
  int socket() const { return socket_.get(); }
  absl::Status Attach(UniqueFd socket);
  void Detach();

  // Made at the first call.
  absl::StatusOr<int> PolledFd();

 private:
  UniqueFd socket_;
  UniqueFd polled_;
};

}  // namespace nnmux::client
