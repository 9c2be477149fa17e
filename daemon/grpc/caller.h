#pragma once

#include <grpcpp/server_context.h>

#include <memory>

#include "daemon/core/core.h"
#include "daemon/core/invocation.h"

namespace nnmux {

grpc::Status ToGrpc(const absl::Status& status);

// Who is making a blocking call.
class Caller {
 public:
  Caller(const grpc::ServerContext& context, Requester requester)
      : context_(&context), requester_(std::move(requester)) {}

  const Requester& requester() const { return requester_; }
  const Peer& peer() const { return requester_.peer; }
  // An error if the call has no token.
  absl::StatusOr<std::shared_ptr<Session>> session() const;
  // On the session's account, or without one on the user's.
  Charge NewCharge() const { return requester_.NewCharge(); }
  std::chrono::system_clock::time_point deadline() const { return context_->deadline(); }
  // Whether nobody is left to want the answer.
  bool HasGone() const {
    return context_->IsCancelled() || (requester_.session && requester_.session->closed());
  }

 private:
  const grpc::ServerContext* context_;
  Requester requester_;
};

}  // namespace nnmux
