// The way in for every gRPC call, local or remote: who makes it, and whether it may begin.
#pragma once

#include <grpcpp/server.h>

#include <functional>
#include <memory>
#include <optional>

#include "daemon/grpc/caller.h"
#include "daemon/remote/remote_access.h"
#include "daemon/remote/tcp_connections.h"

namespace nnmux {

// Where a call comes from.
struct Origin {
  Peer peer;
  // Null for a local call. An asynchronous call must hold a Use of it while it lasts.
  std::shared_ptr<TcpConnection> connection;
};

// Thread-safe.
class Entrance {
 public:
  Entrance(Core& core, RemoteAccess& access, TcpConnections& connections)
      : core_(core), access_(access), connections_(connections) {}

  Core& core() const { return core_; }
  RemoteAccess& access() const { return access_; }

  // The body of a blocking call. It checks the credentials and the session's token, refuses the
  // call during a drain or past the tenant's limit of calls unless `always`, and runs `work`.
  grpc::Status Admit(grpc::ServerContext& context,
                     const std::function<absl::Status(const Caller&)>& work, bool always = false);

  // For calls that are not blocking ones.
  absl::StatusOr<Origin> Identify(const grpc::ServerContext& context) const;

  // What gRPC must call around each blocking call of any service, reflection too.
  std::unique_ptr<grpc::Server::GlobalCallbacks> NewCallCounter();

 private:
  class CallCounter;

  absl::Status Run(const grpc::ServerContext& context,
                   const std::function<absl::Status(const Caller&)>& work, bool always);
  void HangUp(const grpc::ServerContext& context) const;

  Core& core_;
  RemoteAccess& access_;
  TcpConnections& connections_;
};

// A blocking call, until its answer has been sent. That is after its handler, and as late as the
// client likes. Another thread may use it while its own waits for that one.
struct BlockingCall;
// The one that this thread serves.
BlockingCall& ThisCall();

// Charges the call's tenant for `bytes` of messages, in place of what it last asked for, until the
// client has taken the answer. A few are free, so that a tenant that is at its limit can still
// release something. Nor does a change by so few fail: a call that makes a handle pays for its
// answer first, and then cannot be left with a handle that the client is never told of.
absl::Status HoldMessages(size_t bytes, BlockingCall& call = ThisCall());

// Runs `work`, which fills `answer`. The client decides how long both last, so the tenant pays for
// `request_bytes` during the work, and for the answer after it.
template <typename Answer, typename Work>
absl::Status WithMessagesHeld(size_t request_bytes, Answer& answer, const Work& work) {
  NNMUX_RETURN_IF_ERROR(HoldMessages(request_bytes));
  absl::Status status = work();
  if (status.ok()) status = HoldMessages(answer.ByteSizeLong());
  if (!status.ok()) answer = Answer();  // Clear() would keep the memory.
  return status;
}

// Put one around each Read() or Write() of a blocking call that a remote client must not stall.
// If it lives for longer than remote.request_timeout, the call's connection is cut.
class WaitForClient {
 public:
  explicit WaitForClient(const BlockingCall& call);

 private:
  std::optional<TcpConnection::Use> use_;
};

// Put one around a Read() outside Admit(), in a stream whose client may send nothing for as long as
// it likes. Meanwhile the call does not hold up a drain. A message that has begun must still arrive
// within remote.request_timeout.
class IdleStream {
 public:
  explicit IdleStream(Entrance& entrance);
  IdleStream(const IdleStream&) = delete;
  IdleStream& operator=(const IdleStream&) = delete;
  ~IdleStream();

 private:
  Activity& activity_;
};

}  // namespace nnmux
