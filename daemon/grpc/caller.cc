#include "daemon/grpc/caller.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/unique_fd.h"
#include "proto/protocol.h"

namespace nnmux {
namespace {

// -1 if the call did not come through one of the daemon's sockets.
int FdOf(const grpc::ServerContext& context) {
  const std::string name = context.peer();
  absl::string_view number = name;
  int fd = -1;
  return absl::ConsumePrefix(&number, "fd:") && absl::SimpleAtoi(number, &fd) ? fd : -1;
}

}  // namespace

grpc::Status ToGrpc(const absl::Status& status) {
  // Clients drop a call whose metadata passes 8 KiB, and each byte may be sent as three.
  constexpr size_t kLongestMessage = 2000;
  const std::string message(status.message().substr(0, kLongestMessage));
  return {static_cast<grpc::StatusCode>(status.code()),
          Printable(message).substr(0, kLongestMessage + 100)};
}

absl::StatusOr<Peer> PeerOf(Tenants& tenants, const grpc::ServerContext& context) {
  // Asking the socket itself leaves no table of fd numbers to go stale.
  return tenants.Identify(FdOf(context));
}

void HangUp(const grpc::ServerContext& context) {
  // A copy stays the same socket while the call is checked.
  const UniqueFd copy(fcntl(FdOf(context), F_DUPFD_CLOEXEC, 0));
  if (!context.IsCancelled()) shutdown(copy.get(), SHUT_RDWR);
}

absl::StatusOr<Caller> Caller::Identify(Core& core, const grpc::ServerContext& context) {
  NNMUX_ASSIGN_OR_RETURN(const Peer peer, PeerOf(core.tenants, context));
  // gRPC cancels a connection's calls before it closes the fd. So if the call is live now, the
  // number had not passed to another connection when it was read.
  if (context.IsCancelled()) return absl::CancelledError("the call was cancelled");
  Caller caller(context, peer);
  const auto token = context.client_metadata().find(kSessionKey);
  if (token != context.client_metadata().end()) {
    NNMUX_ASSIGN_OR_RETURN(caller.requester_.session,
                           core.sessions.Find({token->second.data(), token->second.size()}, peer));
  }
  return caller;
}

absl::StatusOr<std::shared_ptr<Session>> Caller::session() const {
  if (requester_.session) return requester_.session;
  return absl::UnauthenticatedError(
      Cat("this call needs a session: send the token from "
          "OpenSession as the metadata entry '",
          kSessionKey, "'"));
}

}  // namespace nnmux
