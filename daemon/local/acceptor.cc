#include "daemon/local/acceptor.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>

#include "daemon/core/impatience.h"
#include "proto/stopping.h"

namespace nnmux {
namespace {

// Every client sends its first bytes as soon as it has connected.
constexpr std::chrono::seconds kHandshakeTimeout(5);
// The listener stays readable while accept() fails, so without a pause the loop would spin.
constexpr std::chrono::milliseconds kAcceptPause(100);
// Connections that wait to be told why they are refused. They are on nobody's account.
constexpr int kMostRefusals = 16;

constexpr int kSoPassRights = 83;  // Linux 6.16; Debian 12's headers lack it.

UniqueFd AcceptFrom(const SocketFile& socket) {
  return UniqueFd(accept4(socket.fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

}  // namespace

Acceptor::Acceptor(Core& core, EventLoop& loop, GrpcHandoff to_grpc,
                   std::shared_ptr<SocketFile> socket)
    : core_(core), loop_(loop), to_grpc_(std::move(to_grpc)), socket_(std::move(socket)) {
  // Connections inherit this. Only the fd channel carries fds, and gRPC's threads have no defence
  // against one that is slow to drop.
  const int no = 0;
  setsockopt(socket_->fd(), SOL_SOCKET, kSoPassRights, &no, sizeof no);
  WatchListener();
}

Acceptor::~Acceptor() {
  for (const auto& [id, client] : clients_) client->SayFarewell(kStoppedFarewell);
}

void Acceptor::StopListening() {
  const NoLingering no_lingering;
  listening_.reset();
  socket_.reset();
  newcomers_.clear();
}

void Acceptor::TurnOut(std::string_view reason) {
  const NoLingering no_lingering;
  newcomers_.clear();
  for (const auto& [id, client] : clients_) client->SayFarewell(reason);
  clients_.clear();
  for (const HandedOver& connection : std::exchange(handed_over_, {})) connection.socket.HangUp();
}

void Acceptor::WatchListener() {
  if (!spare_fd_.valid()) spare_fd_.Reset(eventfd(0, EFD_CLOEXEC));
  absl::StatusOr<EventLoop::Watch> watch = loop_.OnReadable(socket_->fd(), [this] { Accept(); });
  if (!watch.ok()) return Pause();
  listening_ = *std::move(watch);
}

void Acceptor::Pause() {
  listening_ = loop_.Every(kAcceptPause, [this] { WatchListener(); });
}

void Acceptor::Accept() {
  const NoLingering no_lingering;
  UniqueFd fd = AcceptFrom(*socket_);
  if (fd.valid()) {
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
  if (!shed) Pause();
}

void Acceptor::ForgetClosed() {
  std::erase_if(handed_over_, [](const HandedOver& old) { return !old.socket.is_open(); });
}

// A failure is a hang-up, since the connection's protocol is not known yet.
absl::Status Acceptor::Admit(UniqueFd fd) {
  ForgetClosed();
  const int number = fd.get();
  Newcomer newcomer{std::move(fd), core_.tenants.Identify(number)};
  if (newcomer.peer.ok()) {
    const absl::Status charged =
        newcomer.charge.emplace(newcomer.peer->tenant->limits).Add(Resource::kConnections);
    if (!charged.ok()) newcomer.peer = charged;
  }
  const auto is_refused = [](const auto& entry) { return !entry.second.peer.ok(); };
  if (!newcomer.peer.ok() &&
      std::count_if(newcomers_.begin(), newcomers_.end(), is_refused) >= kMostRefusals) {
    return newcomer.peer.status();
  }
  NNMUX_ASSIGN_OR_RETURN(newcomer.readable,
                         loop_.OnReadable(number, [this, number] { Sort(number); }));
  newcomer.timeout = loop_.Every(kHandshakeTimeout, [this, number] {
    const NoLingering no_lingering;
    newcomers_.erase(number);
  });
  newcomers_.emplace(number, std::move(newcomer));
  return absl::OkStatus();
}

void Acceptor::Sort(int fd) {
  const NoLingering no_lingering;
  char first = 0;
  const ssize_t count = recv(fd, &first, 1, MSG_PEEK);
  if (count < 0 && errno == EAGAIN) return;
  Newcomer newcomer = std::move(newcomers_.extract(fd).mapped());
  newcomer.readable.reset();
  if (count != 1) return;
  if (!newcomer.peer.ok()) return LocalClient::Refuse(fd, newcomer.peer.status());
  if (first != channel::Hello().magic[0]) {
    handed_over_.push_back({newcomer.peer->tenant, *std::move(newcomer.charge), LentSocket(fd)});
  } else if (!Greet(newcomer).ok()) {
    return;
  }
  to_grpc_(std::move(newcomer.fd));
}

absl::Status Acceptor::Greet(Newcomer& newcomer) {
  const uint64_t id = next_client_++;
  auto client = std::make_unique<LocalClient>(core_, *std::move(newcomer.charge), [this, id] {
    const NoLingering no_lingering;
    clients_.erase(id);
  });
  NNMUX_RETURN_IF_ERROR(client->Greet(loop_, newcomer.fd.get(), *newcomer.peer));
  clients_[id] = std::move(client);
  return absl::OkStatus();
}

}  // namespace nnmux
