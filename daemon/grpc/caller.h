#pragma once

#include <grpcpp/server_context.h>

#include <memory>

#include "daemon/core/core.h"

namespace nnmux {

grpc::Status ToGrpc(const absl::Status& status);

// The user at the other end of a call's connection.
absl::StatusOr<Peer> PeerOf(const grpc::ServerContext& context);

// Who is making a blocking call.
class Caller {
 public:
  // Checks the call's token, if it has one.
  static absl::StatusOr<Caller> Identify(Core& core, const grpc::ServerContext& context);

  uid_t uid() const { return uid_; }
  // An error if the call has no token.
  absl::StatusOr<std::shared_ptr<Session>> session() const;
  // On the session's account, or without one on the user's.
  Charge NewCharge() const { return session_ ? session_->NewCharge() : Charge(user_); }
  // Whether nobody is left to want the answer.
  bool HasGone() const { return context_->IsCancelled() || (session_ && session_->closed()); }

 private:
  Caller(const grpc::ServerContext& context, uid_t uid, std::shared_ptr<Account> user)
      : context_(&context), uid_(uid), user_(std::move(user)) {}

  const grpc::ServerContext* context_;
  uid_t uid_;
  std::shared_ptr<Account> user_;
  std::shared_ptr<Session> session_;
};

}  // namespace nnmux
