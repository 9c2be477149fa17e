#pragma once

#include <fcntl.h>
#include <sys/socket.h>

#include <cstdint>

#include "base/unique_fd.h"

namespace nnmux {

// A socket that gRPC owns, and closes without telling. Its cookie, a number that no other socket
// has ever had, shows whether the fd is still that socket.
class LentSocket {
 public:
  explicit LentSocket(int fd) : fd_(fd), cookie_(CookieOf(fd)) {}

  int fd() const { return fd_; }
  bool is_open() const { return CookieOf(fd_) == cookie_; }
  void HangUp() const {
    // A copy cannot become another socket between the check and the shutdown.
    const UniqueFd copy(fcntl(fd_, F_DUPFD_CLOEXEC, 0));
    if (CookieOf(copy.get()) == cookie_) shutdown(copy.get(), SHUT_RDWR);
  }

 private:
  // 0 if `fd` is not a socket.
  static uint64_t CookieOf(int fd) {
    uint64_t cookie = 0;
    socklen_t size = sizeof cookie;
    getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &size);
    return cookie;
  }

  int fd_;
  uint64_t cookie_;
};

}  // namespace nnmux
