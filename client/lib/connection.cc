#include "client/lib/connection.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "proto/stopping.h"
#include "shm/addresses.h"
#include "shm/unix_socket.h"

namespace nnmux::client {
namespace {

using namespace std::chrono_literals;

// The daemon answers from its event loop, so only one that is stopped or swamped takes this long.
constexpr std::chrono::seconds kGreetingTimeout(10);

std::atomic<bool> is_forked_child = false;

void WatchForks() {
  static std::once_flag watching;
  std::call_once(watching, pthread_atfork, nullptr, nullptr, [] { is_forked_child = true; });
}

std::string Absolute(const std::string& path) {
  std::error_code error;
  const std::string absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute;
}

absl::Status CannotReach(const absl::Status& status) {
  const std::string message = Cat("cannot reach nnmuxd at ", status.message());
  if (absl::IsPermissionDenied(status)) {
    return absl::PermissionDeniedError(Cat(message, " (`nnmux doctor` says why)"));
  }
  return absl::UnavailableError(Cat(message, " (start the daemon, or set NNMUX_ADDRESS)"));
}

}  // namespace

bool IsForkedChild() { return is_forked_child.load(std::memory_order_relaxed); }

Connection::Connection(std::string address, ReconnectPolicy policy)
    : address_(std::move(address)), path_(Absolute(address_)), policy_(policy) {
  free_slots_.reserve(ring::kSlots);
  for (uint16_t slot = ring::kSlots; slot-- > 0;) free_slots_.push_back(slot);
}

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(std::string address,
                                                             ReconnectPolicy policy) {
  if (const char* stated = secure_getenv("NNMUX_ADDRESS"); address.empty() && stated != nullptr) {
    address = stated;
  }
  if (address.empty()) address = NNMUX_SYSTEM_SOCKET;
  const bool is_remote = IsNetworkAddress(address);
  if (address.starts_with("unix:")) address.erase(0, std::string_view("unix:").size());

  std::shared_ptr<Connection> connection(new Connection(std::move(address), policy));
  if (is_remote) {
    NNMUX_RETURN_IF_ERROR(connection->OpenRemote());
    return connection;
  }
  NNMUX_ASSIGN_OR_RETURN(connection->session_, connection->Greet(Clock::now() + kGreetingTimeout));
  WatchForks();
  return connection;
}

absl::Status Connection::OpenRemote() {
  NNMUX_ASSIGN_OR_RETURN(const Endpoint endpoint, Endpoint::Parse(address_));
  endpoint_ = std::make_unique<const Endpoint>(endpoint);
  balancer_ = std::make_unique<Balancer>(endpoint, policy_.enabled ? policy_.patience : 0ms);
  WatchForks();  // Even an attempt starts gRPC.
  absl::StatusOr<std::shared_ptr<Session>> first = Greet(Clock::now() + kGreetingTimeout);
  // The listener of a node that drains has closed by now, so a second attempt finds another.
  if (absl::StrContains(first.status().message(), kStoppingMessage)) {
    first = Greet(Clock::now() + kGreetingTimeout);
  }
  NNMUX_ASSIGN_OR_RETURN(session_, std::move(first));
  return absl::OkStatus();
}

absl::Status Connection::Knock() {
  if (greeted_.valid()) return absl::OkStatus();
  // Connecting blocks only while the backlog is full, and later attempts are repeated anyway.
  absl::StatusOr<UniqueFd> stream =
      first_owner_ ? ConnectUnix(path_, 1s) : ConnectUnix(address_, kGreetingTimeout);
  if (!stream.ok()) return CannotReach(stream.status());

  // Models and buffers are sent again unasked, so not to a stranger who has taken over the path.
  ucred owner = {};
  socklen_t size = sizeof owner;
  if (getsockopt(stream->get(), SOL_SOCKET, SO_PEERCRED, &owner, &size) != 0) {
    return ErrnoStatus("asking who listens");
  }
  if (!first_owner_) first_owner_ = owner.uid;
  if (owner.uid != *first_owner_ && owner.uid != 0 && owner.uid != geteuid()) {
    return absl::PermissionDeniedError(Cat("uid ", owner.uid, " now listens at ", Quoted(address_),
                                           "; expected uid ", *first_owner_, " as before"));
  }
  // If it has hung up already, reading the answer says so.
  channel::Send(stream->get(), channel::Hello()).IgnoreError();
  greeted_ = *std::move(stream);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Session>> Connection::Greet(Clock::time_point deadline) {
  if (is_remote()) {
    auto session = Session::Dial(*endpoint_, deadline);
    return session.ok() ? session : endpoint_->Explain(session.status());
  }
  NNMUX_RETURN_IF_ERROR(Knock());
  auto session = AwaitFd(greeted_.get(), POLLIN, deadline)
                     ? Session::Accept(std::move(greeted_), address_)
                     : absl::UnavailableError("no answer in time");
  if (session.ok()) return session;
  return WithContext(session.status(), Cat("connecting to nnmuxd at ", Quoted(address_)));
}

absl::StatusOr<std::shared_ptr<Session>> Connection::Live() {
  const Clock::time_point deadline = Clock::now() + policy_.patience;
  std::unique_lock lock(mutex_);
  if (!policy_.enabled) return session_;
  if (!reconnected_.wait_until(lock, deadline, [this] { return !reconnecting_; })) {
    return absl::UnavailableError(Cat("nnmuxd at ", Quoted(address_), " is not back yet"));
  }
  NNMUX_RETURN_IF_ERROR(dismissal_);
  if (session_->takes_work() && !session_->HasHungUp()) return session_;

  reconnecting_ = true;
  lock.unlock();
  const absl::Cleanup finish = [&] {
    if (!lock.owns_lock()) lock.lock();
    reconnecting_ = false;
    reconnected_.notify_all();
  };
  NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<Session> next, Reconnect(deadline));
  lock.lock();
  session_ = next;
  return next;
}

absl::StatusOr<std::shared_ptr<Session>> Connection::Reconnect(Clock::time_point deadline) {
  if (is_remote()) {
    // Calls in flight keep the old session until they end.
    loss_ = absl::UnavailableError("the session has ended");
  } else if (loss_.ok()) {
    // A daemon that drains may still write to the buffers, so its successor must wait for them.
    if (!session_->AwaitHangUp(deadline)) {
      return absl::UnavailableError(Cat("nnmuxd at ", Quoted(address_), " is stopping"));
    }
    const bool was_reported = session_->lost();
    loss_ = session_->MarkLost();
    if (session_->WasDismissed()) {
      const std::lock_guard lock(mutex_);
      dismissal_ = absl::FailedPreconditionError(
          Cat(loss_.message(), "; free this client's handles and connect again"));
      return was_reported ? dismissal_ : loss_;
    }
    session_->HangUp();
  }
  for (Clock::duration pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
    absl::StatusOr<std::shared_ptr<Session>> next = Greet(deadline);
    if (next.ok()) {
      loss_ = absl::OkStatus();
      return next;
    }
    const Clock::duration left = deadline - Clock::now();
    if (!absl::IsUnavailable(next.status()) || left <= Clock::duration::zero()) {
      return WithContext(next.status(), Cat(loss_.message()));
    }
    std::this_thread::sleep_for(std::min(pause, left));
  }
}

absl::StatusOr<uint16_t> Connection::TakeSlot() {
  const std::lock_guard lock(mutex_);
  if (free_slots_.empty()) {
    return OverLimit("over the limit of ", ring::kSlots, " bindings for one client");
  }
  const uint16_t slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

void Connection::ReturnSlot(uint16_t slot) {
  const std::lock_guard lock(mutex_);
  free_slots_.push_back(slot);
}

}  // namespace nnmux::client
