#include "daemon/remote/tcp_listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "daemon/log.h"
#include "shm/addresses.h"

namespace nnmux {
namespace {

// The listener stays readable while accept() fails, so without a pause the loop would spin.
constexpr std::chrono::milliseconds kAcceptPause(100);

void Enable(const UniqueFd& socket, int level, int option) {
  const int yes = 1;
  setsockopt(socket.get(), level, option, &yes, sizeof yes);
}

}  // namespace

absl::StatusOr<UniqueFd> ListenOnTcp(const std::string& address, std::string_view protocol,
                                     const RemoteConfig& config) {
  const std::string failure = Cat("cannot listen on ", Quoted(address));
  const std::optional<HostAndPort> place = ParseAddress(address);
  if (!place) return Invalid(failure, "; expected HOST:PORT");
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (const int error = getaddrinfo(place->host.c_str(), Cat(place->port).c_str(), &hints, &list)) {
    return Invalid(failure, ": ", gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(list, freeaddrinfo);
  // "localhost" is ::1 too, but whoever says that expects 127.0.0.1 to work.
  const addrinfo* chosen = list;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = list;

  UniqueFd socket(::socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket.valid()) return ErrnoStatus(failure);
  Enable(socket, SOL_SOCKET, SO_REUSEADDR);
  Enable(socket, IPPROTO_TCP, TCP_NODELAY);  // Connections inherit it.
  sockaddr_in6 bound = {};                   // Its port lies where sockaddr_in's does.
  socklen_t size = sizeof bound;
  if (bind(socket.get(), chosen->ai_addr, chosen->ai_addrlen) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0 ||
      getsockname(socket.get(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    return ErrnoStatus(failure);
  }
  Log(Severity::kInfo,
      Cat("serving ", protocol, " on ", Printable(address.substr(0, address.rfind(':'))), ":",
          ntohs(bound.sin6_port), config.has_tls() ? " with TLS" : " without TLS",
          config.allow_anonymous ? "; anyone may run the named models" : ""));
  return socket;
}

TcpListener::TcpListener(EventLoop& loop, UniqueFd socket, TcpConnections& connections,
                         Handoff handoff)
    : loop_(loop),
      socket_(std::move(socket)),
      connections_(connections),
      handoff_(std::move(handoff)) {
  Watch();
}

void TcpListener::StopListening() {
  listening_.reset();
  socket_.Reset();
}

void TcpListener::Watch() {
  auto watch = loop_.OnReadable(socket_.get(), [this] { Accept(); });
  listening_ = watch.ok() ? *std::move(watch) : loop_.Every(kAcceptPause, [this] { Watch(); });
}

void TcpListener::Accept() {
  UniqueFd connection(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!connection.valid()) {
    if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) return;
    listening_ = loop_.Every(kAcceptPause, [this] { Watch(); });
    return;
  }
  if (!connections_.Admit(connection.get())) return;
  handoff_(std::move(connection));
  if (sweeping_) return;
  sweeping_ = loop_.Every(connections_.sweep_period(), [this] {
    if (!connections_.Sweep()) sweeping_.reset();
  });
}

}  // namespace nnmux
