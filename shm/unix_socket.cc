#include "shm/unix_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>
#include <filesystem>

namespace nnmux {
namespace {

bool Fits(const std::string& path) { return path.size() < sizeof(sockaddr_un::sun_path); }

std::string PathOf(const UniqueFd& fd) { return Cat("/proc/self/fd/", fd.get()); }

// Calls bind or connect.
int CallWithAddress(decltype(connect) call, int fd, const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return TEMP_FAILURE_RETRY(call(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address));
}

}  // namespace

absl::StatusOr<UniqueFd> ConnectUnix(const std::string& path, std::chrono::seconds timeout) {
  UniqueFd file;
  if (!Fits(path)) {
    file.Reset(open(path.c_str(), O_PATH | O_CLOEXEC));
    if (!file.valid()) return ErrnoStatus(Quoted(path));
  }
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval limit = {.tv_sec = timeout.count()};
  if (!fd.valid() || setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) != 0 ||
      setsockopt(fd.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) != 0 ||
      CallWithAddress(connect, fd.get(), file.valid() ? PathOf(file) : path) != 0) {
    // Callers tell a socket that nobody listens on from other failures by this code.
    if (errno == ECONNREFUSED) return absl::NotFoundError(Cat(Quoted(path), ": nothing listens"));
    return ErrnoStatus(Quoted(path));
  }
  return fd;
}

absl::StatusOr<UniqueFd> ListenUnix(const std::string& path) {
  UniqueFd folder;
  std::string address = path;
  if (!Fits(path)) {
    const std::filesystem::path parts(path);
    folder.Reset(open(parts.parent_path().c_str(), O_PATH | O_CLOEXEC));
    if (!folder.valid()) return ErrnoStatus("opening the socket's folder");
    address = Cat(PathOf(folder), "/", parts.filename().string());
  }
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd.valid() || CallWithAddress(bind, fd.get(), address) != 0 ||
      listen(fd.get(), SOMAXCONN) != 0) {
    return ErrnoStatus("creating the socket");
  }
  return fd;
}

std::string BoundName(int socket) {
  sockaddr_un address = {};
  socklen_t size = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  if (address.sun_family != AF_UNIX) return "";
  return {address.sun_path, strnlen(address.sun_path, sizeof address.sun_path)};
}

absl::StatusOr<SocketPair> SocketPair::Create() {
  int fds[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0) {
    return ErrnoStatus("creating a socket pair");
  }
  return SocketPair{UniqueFd(fds[0]), UniqueFd(fds[1])};
}

}  // namespace nnmux
