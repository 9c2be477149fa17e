#include "daemon/grpc/caller.h"

#include "proto/protocol.h"

namespace nnmux {

grpc::Status ToGrpc(const absl::Status& status) {
  // Clients drop a call whose metadata passes 8 KiB, and each byte may be sent as three.
  constexpr size_t kLongestMessage = 2000;
  constexpr size_t kStartKept = 1000;
  std::string message(status.message());
  // The cause comes last, after all the nodes and functions that it lies in.
  if (message.size() > kLongestMessage) {
    message.replace(kStartKept, message.size() - kLongestMessage, " ... ");
  }
  return {static_cast<grpc::StatusCode>(status.code()),
          Printable(message).substr(0, kLongestMessage + 100)};
}

absl::StatusOr<std::shared_ptr<Session>> Caller::session() const {
  if (requester_.session) return requester_.session;
  return absl::UnauthenticatedError(
      Cat("this call needs a session: send the token from "
          "OpenSession as the metadata entry '",
          kSessionKey, "'"));
}

}  // namespace nnmux
