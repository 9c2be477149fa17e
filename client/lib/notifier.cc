#include "client/lib/notifier.h"

#include <sys/epoll.h>

namespace nnmux::client {
namespace {

absl::Status Watch(const UniqueFd& polled, const UniqueFd& socket) {
  if (!polled.valid() || !socket.valid()) return absl::OkStatus();
  epoll_event event = {.events = EPOLLIN};
  if (epoll_ctl(polled.get(), EPOLL_CTL_ADD, socket.get(), &event) == 0) return absl::OkStatus();
  return ErrnoStatus("watching the binding's socket");
}

}  // namespace

absl::Status Notifier::Attach(UniqueFd socket) {
  NNMUX_RETURN_IF_ERROR(Watch(polled_, socket));
  socket_ = std::move(socket);
  return absl::OkStatus();
}

void Notifier::Detach() {
  // Closing alone would leave it in the set while a forked child has a copy.
  if (polled_.valid() && socket_.valid()) {
    epoll_ctl(polled_.get(), EPOLL_CTL_DEL, socket_.get(), nullptr);
  }
  socket_.Reset();
}

absl::StatusOr<int> Notifier::PolledFd() {
  if (polled_.valid()) return polled_.get();
  UniqueFd polled(epoll_create1(EPOLL_CLOEXEC));
  if (!polled.valid()) return ErrnoStatus("creating the binding's fd");
  NNMUX_RETURN_IF_ERROR(Watch(polled, socket_));
  polled_ = std::move(polled);
  return polled_.get();
}

}  // namespace nnmux::client
