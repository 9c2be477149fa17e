#include "shm/channel.h"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>

namespace nnmux::channel {
namespace {

struct alignas(cmsghdr) Control {
  char bytes[CMSG_SPACE(kWelcomeFds * sizeof(int))] = {};
};

std::vector<UniqueFd> TakeFds(msghdr& header) {
  std::vector<UniqueFd> fds;
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
      fds.emplace_back(fd);
    }
  }
  return fds;
}

absl::Status HungUp() { return absl::UnavailableError("the peer hung up"); }

}  // namespace

Reply Reply::Failure(const absl::Status& status) {
  Reply reply{.code = status.raw_code()};
  reply.SetText({status.message().data(), status.message().size()});
  return reply;
}

void Reply::SetText(std::string_view value) { value.copy(text, sizeof text - 1); }

std::string_view Reply::Text() const { return {text, strnlen(text, sizeof text)}; }

absl::Status Reply::ToStatus() const {
  return {static_cast<absl::StatusCode>(code), ForAbseil(Text())};
}

absl::Status SendBytes(int socket, std::span<const std::byte> message, std::span<const int> fds) {
  if (fds.size() > kWelcomeFds) return absl::InternalError("too many fds for one message");
  iovec data = {const_cast<std::byte*>(message.data()), message.size()};
  msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
  Control control;
  if (!fds.empty()) {
    header.msg_control = control.bytes;
    header.msg_controllen = CMSG_SPACE(fds.size_bytes());
    cmsghdr* part = CMSG_FIRSTHDR(&header);
    part->cmsg_len = CMSG_LEN(fds.size_bytes());
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(part), fds.data(), fds.size_bytes());
  }
  if (sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) == std::ssize(message)) {
    return absl::OkStatus();
  }
  return errno == EPIPE || errno == ECONNRESET ? HungUp() : ErrnoStatus("sending");
}

absl::StatusOr<std::vector<UniqueFd>> ReceiveBytes(int socket, std::span<std::byte> message,
                                                   size_t max_fds) {
  iovec data = {message.data(), message.size()};
  // The kernel drops the fds that have no room. Unlike close(), that waits for no FUSE server.
  const size_t room = std::min<size_t>(max_fds, kWelcomeFds);
  Control control;
  msghdr header = {.msg_iov = &data,
                   .msg_iovlen = 1,
                   .msg_control = control.bytes,
                   .msg_controllen = CMSG_LEN(room * sizeof(int))};
  ssize_t size = 0;
  // That the peer left messages unread is reported once, ahead of the last ones that it sent.
  do {
    size = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
  } while (size < 0 && (errno == EINTR || errno == ECONNRESET));
  if (size < 0) {
    return errno == EAGAIN ? absl::DeadlineExceededError("no message came")
                           : ErrnoStatus("receiving");
  }
  std::vector<UniqueFd> fds = TakeFds(header);
  if (size == 0) return HungUp();
  if (size != std::ssize(message) || (header.msg_flags & MSG_TRUNC) != 0) {
    return Invalid("a message has the wrong size; expected ", message.size(), " bytes");
  }
  if ((header.msg_flags & MSG_CTRUNC) == 0) return fds;
  if (fds.size() < room) return OverLimit("out of file descriptors");
  return Invalid("a message has too many fds; expected at most ", max_fds);
}

}  // namespace nnmux::channel
