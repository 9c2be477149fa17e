#include "client/lib/session.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "proto/remote.h"
#include "proto/stopping.h"

namespace nnmux::client {
namespace {

std::atomic<uint64_t> next_id = 1;

}  // namespace

bool AwaitFd(int fd, int16_t events, Clock::time_point deadline) {
  pollfd entry = {.fd = fd, .events = events};
  while (true) {
    const int64_t left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (poll(&entry, 1, static_cast<int>(std::clamp<int64_t>(left, 0, INT32_MAX))) > 0) return true;
    if (left <= 0) return false;
  }
}

Session::Session(std::string address) : id_(next_id++), address_(std::move(address)) {}

absl::StatusOr<std::shared_ptr<Session>> Session::Accept(UniqueFd stream, std::string address) {
  channel::Reply welcome;
  auto fds = channel::Receive(stream.get(), welcome, channel::kWelcomeFds);
  if (absl::IsUnavailable(fds.status())) {
    return absl::UnavailableError("it hung up: it is stopping, or has too many connections");
  }
  if (absl::IsResourceExhausted(fds.status())) return fds.status();
  if (fds.ok() && welcome.code > 0 && welcome.code <= NNMUX_UNAUTHENTICATED) {
    return welcome.ToStatus();
  }
  if (!fds.ok() || fds->size() != channel::kWelcomeFds) {
    return absl::UnavailableError("what listens there is not nnmuxd");
  }
  std::shared_ptr<Session> session(new Session(std::move(address)));
  session->stream_ = std::move(stream);
  session->token_ = welcome.Text();
  session->channel_ = std::move((*fds)[channel::kChannelFd]);
  NNMUX_ASSIGN_OR_RETURN(session->ring_,
                         ring::Producer::Attach(std::move((*fds)[channel::kRingFd]),
                                                std::move((*fds)[channel::kDoorbellFd])));
  return session;
}

absl::StatusOr<std::shared_ptr<Session>> Session::Dial(const Endpoint& endpoint,
                                                       Clock::time_point deadline) {
  NNMUX_ASSIGN_OR_RETURN(Line line, endpoint.Dial(Endpoint::Spread::kOneNode));
  std::shared_ptr<Session> session(new Session(endpoint.address()));
  session->control_ = std::make_unique<Control>(std::move(line));
  NNMUX_RETURN_IF_ERROR(session->control_->OpenSession(deadline));
  return session;
}

absl::Status Session::Call(const std::function<absl::Status(Control&)>& call) {
  if (lost_) return MarkLost();
  const absl::Status status = call(control());
  return status.ok() ? status : Diagnose(status);
}

Control& Session::control() {
  if (is_remote()) return *control_;
  std::call_once(control_started_,
                 [this] { control_ = std::make_unique<Control>(std::move(stream_), token_); });
  return *control_;
}

absl::StatusOr<Session::Response> Session::Exchange(const channel::Request& request, int fd) {
  const std::lock_guard lock(channel_mutex_);
  Response response;
  const absl::Status sent = channel::Send(channel_.get(), request, std::span(&fd, fd < 0 ? 0 : 1));
  auto received = sent.ok() ? channel::Receive(channel_.get(), response.reply, 1) : sent;
  if (!received.ok()) return Diagnose(received.status());
  if (response.reply.code != 0) return Diagnose(response.reply.ToStatus());
  if (!received->empty()) response.fd = std::move(received->front());
  return response;
}

absl::StatusOr<Handle> Session::SendFd(channel::Kind kind, int fd) {
  NNMUX_ASSIGN_OR_RETURN(const Response response, Exchange({.kind = kind}, fd));
  return response.reply.handle;
}

absl::StatusOr<UniqueFd> Session::AskForFd(const channel::Request& request) {
  NNMUX_ASSIGN_OR_RETURN(Response response, Exchange(request));
  if (!response.fd.valid()) return absl::InternalError("the daemon sent no fd");
  return std::move(response.fd);
}

absl::Status Session::OpenRealtimeQueue(Handle binding) {
  const std::lock_guard lock(realtime_mutex_);
  if (ring_->has_realtime_doorbell()) return absl::OkStatus();
  NNMUX_ASSIGN_OR_RETURN(UniqueFd doorbell, AskForFd({.kind = channel::Kind::kOpenRealtimeDoorbell,
                                                      .handle = binding}));
  ring_->SetRealtimeDoorbell(std::move(doorbell));
  return absl::OkStatus();
}

bool Session::AwaitHangUp(Clock::time_point deadline) const {
  if (is_remote()) return lost_ || control_->HasLostSession();
  return lost_ || AwaitFd(channel_.get(), /*events=*/0, deadline);
}

bool Session::WasDismissed() const {
  const std::string farewell = Farewell();
  return !farewell.empty() && farewell != kStoppedFarewell;
}

void Session::HangUp() {
  if (channel_.valid()) shutdown(channel_.get(), SHUT_RDWR);
}

absl::Status Session::MarkLost() {
  lost_ = true;
  const std::string farewell = Farewell();
  return absl::UnavailableError(
      Cat("nnmuxd at ", Quoted(address_),
          farewell.empty() ? " has gone" : " ended the session: ", farewell));
}

absl::Status Session::Diagnose(const absl::Status& status) {
  if (HasHungUp() || !Farewell().empty()) return MarkLost();
  if (is_remote()) {
    // The channel has reconnected by itself, to a daemon that knows nothing of the session.
    if (absl::StartsWith(status.message(), kNoSuchSession)) return MarkLost();
    // The next session may find another node, or read a renewed token.
    if (IsNodeFault(status) || absl::IsUnauthenticated(status)) stopping_ = true;
  }
  if (!absl::IsUnavailable(status)) return status;
  if (absl::EndsWith(status.message(), kStoppingMessage)) stopping_ = true;
  return WithContext(status, Cat("nnmuxd at ", Quoted(address_)));
}

}  // namespace nnmux::client
