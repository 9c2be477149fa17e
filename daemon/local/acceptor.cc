#include "daemon/local/acceptor.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

namespace nnmux {
namespace {

// Every client sends its first bytes as soon as it has connected.
constexpr std::chrono::seconds kHandshakeTimeout(5);
// The listener stays readable while accept() fails, so without a pause the loop would spin.
constexpr std::chrono::milliseconds kAcceptPause(100);

// A number that no other socket has ever had, or 0 if `fd` is not a socket.
uint64_t CookieOf(int fd) {
  uint64_t cookie = 0;
  socklen_t size = sizeof cookie;
  getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &size);
  return cookie;
}

UniqueFd AcceptFrom(const SocketFile& socket) {
  return UniqueFd(accept4(socket.fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

}  // namespace

Acceptor::~Acceptor() {
  for (const auto& [id, client] : clients_) client->SayFarewell("it has stopped");
}

absl::Status Acceptor::Listen(const std::string& path) {
  NNMUX_ASSIGN_OR_RETURN(socket_, SocketFile::Create(path));
  return WatchListener();
}

void Acceptor::StopListening() {
  listening_.reset();
  socket_.reset();
  newcomers_.clear();
}

absl::Status Acceptor::WatchListener() {
  if (!spare_fd_.valid()) spare_fd_.Reset(eventfd(0, EFD_CLOEXEC));
  NNMUX_ASSIGN_OR_RETURN(listening_, loop_.OnReadable(socket_->fd(), [this] { Accept(); }));
  return absl::OkStatus();
}

void Acceptor::Accept() {
  UniqueFd fd = AcceptFrom(*socket_);
  if (fd.valid()) {
    // Its protocol is not known yet, so a refusal can only be a hang-up.
    Admit(std::move(fd)).IgnoreError();
  } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
    Shed();
  }
}

// Out of fds, it hangs up on a caller that would otherwise wait without an answer.
void Acceptor::Shed() {
  spare_fd_.Reset();
  const bool shed = AcceptFrom(*socket_).valid();
  spare_fd_.Reset(eventfd(0, EFD_CLOEXEC));
  if (!shed) listening_ = loop_.Every(kAcceptPause, [this] { WatchListener().IgnoreError(); });
}

absl::Status Acceptor::Admit(UniqueFd fd) {
  std::erase_if(handed_over_, [](const HandedOver& old) { return CookieOf(old.fd) != old.cookie; });
  const int number = fd.get();
  NNMUX_ASSIGN_OR_RETURN(const Peer peer, core_.tenants.Identify(number));
  Newcomer newcomer{Charge(peer.tenant->limits), peer, std::move(fd)};
  NNMUX_RETURN_IF_ERROR(newcomer.charge.Add(Resource::kConnections));
  NNMUX_ASSIGN_OR_RETURN(newcomer.readable,
                         loop_.OnReadable(number, [this, number] { Sort(number); }));
  newcomer.timeout = loop_.Every(kHandshakeTimeout, [this, number] { newcomers_.erase(number); });
  newcomers_.emplace(number, std::move(newcomer));
  return absl::OkStatus();
}

void Acceptor::Sort(int fd) {
  char first = 0;
  const ssize_t count = recv(fd, &first, 1, MSG_PEEK);
  if (count < 0 && errno == EAGAIN) return;
  Newcomer newcomer = std::move(newcomers_.extract(fd).mapped());
  newcomer.readable.reset();
  if (count != 1 || (first == channel::Hello().magic[0] && !Greet(newcomer).ok())) return;
  handed_over_.push_back({std::move(newcomer.charge), fd, CookieOf(fd)});
  to_grpc_(std::move(newcomer.fd));
}

absl::Status Acceptor::Greet(const Newcomer& newcomer) {
  const uint64_t id = next_client_++;
  auto client = std::make_unique<LocalClient>(core_, [this, id] { clients_.erase(id); });
  NNMUX_RETURN_IF_ERROR(client->Greet(loop_, newcomer.fd.get(), newcomer.peer));
  clients_[id] = std::move(client);
  return absl::OkStatus();
}

}  // namespace nnmux
