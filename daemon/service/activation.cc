#include "daemon/service/activation.h"

#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include <cstdlib>
#include <vector>

#include "shm/unix_socket.h"

namespace nnmux {
namespace {

absl::StatusOr<std::vector<std::string>> TakeNames() {
  char** names = nullptr;
  const int count = sd_listen_fds_with_names(/*unset_environment=*/1, &names);
  if (count < 0) return absl::ErrnoToStatus(-count, "reading LISTEN_FDS and LISTEN_FDNAMES");
  std::vector<std::string> copies(names, names + count);
  for (int i = 0; i < count; ++i) std::free(names[i]);
  std::free(names);
  return copies;
}

}  // namespace

absl::StatusOr<ActivatedSockets> ActivatedSockets::Take() {
  NNMUX_ASSIGN_OR_RETURN(const std::vector<std::string> names, TakeNames());
  ActivatedSockets sockets;
  int number = SD_LISTEN_FDS_START;
  for (const std::string& name : names) {
    UniqueFd fd(number++);
    // An abstract socket has no permissions, and a network one no identity.
    if (sd_is_socket_unix(fd.get(), SOCK_STREAM, /*listening=*/1, nullptr, 0) <= 0 ||
        BoundName(fd.get()).empty()) {
      return Invalid("the socket ", Quoted(name), " that systemd passed is of the wrong kind; ",
                     "expected ListenStream= with a path, and Accept=no");
    }
    std::shared_ptr<SocketFile>& socket = name == "admin" ? sockets.admin : sockets.clients;
    if (socket != nullptr) {
      return Invalid("systemd passed both ", Quoted(socket->path()), " and ",
                     Quoted(BoundName(fd.get())), "; expected one socket for clients, and one ",
                     "with FileDescriptorName=admin");
    }
    socket = SocketFile::Adopt(std::move(fd));
  }
  return sockets;
}

}  // namespace nnmux
