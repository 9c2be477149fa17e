#include "client/lib/connection.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include <cstdlib>

#include "shm/unix_socket.h"

namespace nnmux::client {
namespace {

// The daemon answers from its event loop, so only one that is stopped or swamped takes this long.
constexpr std::chrono::seconds kGreetingTimeout(10);

std::atomic<bool> is_forked_child = false;

}  // namespace

bool IsForkedChild() { return is_forked_child.load(std::memory_order_relaxed); }

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(std::string address) {
  if (const char* stated = secure_getenv("NNMUX_ADDRESS"); address.empty() && stated != nullptr) {
    address = stated;
  }
  if (address.empty()) address = NNMUX_SYSTEM_SOCKET;
  if (address.starts_with("unix:")) address.erase(0, std::string_view("unix:").size());

  absl::StatusOr<UniqueFd> stream = ConnectUnix(address, kGreetingTimeout);
  if (absl::IsNotFound(stream.status()) && address.find('/') == std::string::npos &&
      address.find(':') != std::string::npos) {
    return Unsupported(Quoted(address), " is a network address; expected the path of a socket");
  }
  if (!stream.ok()) {
    const std::string message = Cat("cannot reach nnmuxd at ", stream.status().message());
    if (absl::IsPermissionDenied(stream.status())) return absl::PermissionDeniedError(message);
    return absl::UnavailableError(Cat(message, " (start the daemon, or set NNMUX_ADDRESS)"));
  }
  std::shared_ptr<Connection> connection(new Connection);
  connection->address_ = address;
  connection->stream_ = *std::move(stream);
  NNMUX_RETURN_IF_ERROR(
      WithContext(connection->Greet(), Cat("connecting to nnmuxd at ", Quoted(address))));
  static std::once_flag watching_forks;
  std::call_once(watching_forks, pthread_atfork, nullptr, nullptr, [] { is_forked_child = true; });
  return connection;
}

absl::Status Connection::Greet() {
  channel::Reply welcome;
  const absl::Status sent = channel::Send(stream_.get(), channel::Hello());
  auto fds = sent.ok() ? channel::Receive(stream_.get(), welcome, channel::kWelcomeFds) : sent;
  if (absl::IsUnavailable(fds.status())) {
    return absl::UnavailableError("it hung up: it is stopping, or has too many connections");
  }
  if (absl::IsDeadlineExceeded(fds.status())) {
    return absl::UnavailableError(Cat("no answer in ", kGreetingTimeout.count(), " s"));
  }
  if (absl::IsResourceExhausted(fds.status())) return fds.status();
  if (fds.ok() && welcome.code > 0 && welcome.code <= NNMUX_UNAUTHENTICATED) {
    return welcome.ToStatus();
  }
  if (!fds.ok() || fds->size() != channel::kWelcomeFds) {
    return absl::UnavailableError("what listens there is not nnmuxd");
  }
  token_ = welcome.Text();
  channel_ = std::move((*fds)[channel::kChannelFd]);
  NNMUX_ASSIGN_OR_RETURN(ring_, ring::Producer::Attach(std::move((*fds)[channel::kRingFd]),
                                                       std::move((*fds)[channel::kDoorbellFd])));
  for (uint16_t slot = ring::kSlots; slot-- > 0;) free_slots_.push_back(slot);
  return absl::OkStatus();
}

// Closing alone would not end the session while a forked child has a copy of the socket.
Connection::~Connection() {
  if (channel_.valid()) shutdown(channel_.get(), SHUT_RDWR);
}

Control& Connection::control() {
  std::call_once(control_started_,
                 [this] { control_ = std::make_unique<Control>(std::move(stream_), token_); });
  return *control_;
}

absl::StatusOr<std::vector<UniqueFd>> Connection::Exchange(const channel::Request& request,
                                                           std::span<const int> fds,
                                                           channel::Reply& reply) {
  const std::lock_guard lock(channel_mutex_);
  const absl::Status sent = channel::Send(channel_.get(), request, fds);
  auto received = sent.ok() ? channel::Receive(channel_.get(), reply, 1) : sent;
  if (!received.ok()) return Diagnose(received.status());
  NNMUX_RETURN_IF_ERROR(reply.ToStatus());
  return received;
}

absl::StatusOr<Handle> Connection::SendFd(channel::Kind kind, int fd) {
  channel::Reply reply;
  NNMUX_RETURN_IF_ERROR(Exchange({.kind = kind}, std::span(&fd, 1), reply).status());
  return reply.handle;
}

absl::StatusOr<UniqueFd> Connection::AskForFd(channel::Kind kind, Handle binding) {
  channel::Reply reply;
  NNMUX_ASSIGN_OR_RETURN(std::vector<UniqueFd> fds,
                         Exchange({.kind = kind, .handle = binding}, {}, reply));
  if (fds.empty()) return absl::InternalError("the daemon sent no fd");
  return std::move(fds.front());
}

absl::StatusOr<UniqueFd> Connection::OpenNotifier(Handle binding) {
  return AskForFd(channel::Kind::kOpenNotifier, binding);
}

absl::Status Connection::Cancel(Handle binding, uint32_t sequence) {
  channel::Reply reply;
  return Exchange({channel::Kind::kCancel, sequence, binding}, {}, reply).status();
}

absl::Status Connection::OpenRealtimeQueue(Handle binding) {
  const std::lock_guard lock(realtime_mutex_);
  if (ring_->has_realtime_doorbell()) return absl::OkStatus();
  NNMUX_ASSIGN_OR_RETURN(UniqueFd doorbell,
                         AskForFd(channel::Kind::kOpenRealtimeDoorbell, binding));
  ring_->SetRealtimeDoorbell(std::move(doorbell));
  return absl::OkStatus();
}

absl::StatusOr<uint16_t> Connection::TakeSlot() {
  const std::lock_guard lock(slot_mutex_);
  if (free_slots_.empty()) {
    return OverLimit("over the limit of ", ring::kSlots, " bindings for one client");
  }
  const uint16_t slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

void Connection::ReturnSlot(uint16_t slot) {
  const std::lock_guard lock(slot_mutex_);
  free_slots_.push_back(slot);
}

bool Connection::HasHungUp() const {
  pollfd channel = {.fd = channel_.get()};
  return lost_ || poll(&channel, 1, 0) > 0;
}

absl::Status Connection::MarkLost() {
  lost_ = true;
  const std::string farewell = ring_->Farewell();
  return absl::UnavailableError(
      Cat("nnmuxd at ", Quoted(address_),
          farewell.empty() ? " has gone" : " ended the session: ", farewell));
}

absl::Status Connection::Diagnose(const absl::Status& status) {
  if (HasHungUp() || !ring_->Farewell().empty()) return MarkLost();
  if (!absl::IsUnavailable(status)) return status;
  return WithContext(status, Cat("nnmuxd at ", Quoted(address_)));
}

}  // namespace nnmux::client
