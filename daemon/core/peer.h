#pragma once

#include <sys/socket.h>

#include "base/status.h"

namespace nnmux {

// Who is at the other end of a socket, on the kernel's word.
struct Peer {
  static absl::StatusOr<Peer> Of(int socket) {
    ucred credentials = {};
    socklen_t size = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
      return ErrnoStatus("identifying the caller");
    }
    return Peer{credentials.uid, credentials.pid};
  }

  uid_t uid;
  pid_t pid;  // Never used to authorise. 0 if the process is outside the daemon's pid namespace.
};

}  // namespace nnmux
