// Unix stream sockets at paths of any length. sockaddr_un holds only 107 bytes, so a longer path is
// reached through /proc/self/fd.
#pragma once

#include <chrono>
#include <string>

#include "base/status.h"
#include "base/unique_fd.h"

namespace nnmux {

// A blocking socket, on which connecting, sending and receiving each fail after `timeout`.
absl::StatusOr<UniqueFd> ConnectUnix(const std::string& path, std::chrono::seconds timeout);

// A non-blocking, listening socket. The last part of `path` must be short.
absl::StatusOr<UniqueFd> ListenUnix(const std::string& path);

// The address that a socket was bound to; for a connection that was accepted, its listener's. The
// kernel keeps it whatever becomes of the file. Empty if there is none.
std::string BoundName(int socket);

// The two ends of a SOCK_SEQPACKET connection.
struct SocketPair {
  static absl::StatusOr<SocketPair> Create();

  UniqueFd ours;
  UniqueFd theirs;
};

}  // namespace nnmux
