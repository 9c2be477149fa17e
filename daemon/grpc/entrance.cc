#include "daemon/grpc/entrance.h"

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "daemon/grpc/tls_credentials.h"
#include "proto/protocol.h"
#include "proto/remote.h"

namespace nnmux {

struct BlockingCall {
  explicit BlockingCall(absl::StatusOr<Origin> found) : origin(std::move(found)) {}

  void Begin(TcpConnection::Use::Kind kind, std::optional<TcpConnection::Use>& begun) const {
    if (origin.ok() && origin->connection != nullptr) begun.emplace(origin->connection, kind);
  }
  void Begin(TcpConnection::Use::Kind kind) { Begin(kind, use); }

  const absl::StatusOr<Origin> origin;
  std::optional<Charge> thread;
  std::optional<Charge> messages;
  size_t message_bytes = 0;  // What `messages` is for.
  std::optional<TcpConnection::Use> use;
};

namespace {

thread_local std::optional<BlockingCall> this_call;

// -1 if the call did not come through one of the daemon's Unix sockets.
int FdIn(absl::string_view peer) {
  int fd = -1;
  return absl::ConsumePrefix(&peer, "fd:") && absl::SimpleAtoi(peer, &fd) ? fd : -1;
}

std::optional<std::string_view> Metadata(const grpc::ServerContext& context, const char* key) {
  const auto entry = context.client_metadata().find(key);
  if (entry == context.client_metadata().end()) return std::nullopt;
  return std::string_view(entry->second.data(), entry->second.size());
}

}  // namespace

class Entrance::CallCounter final : public grpc::Server::GlobalCallbacks {
 public:
  explicit CallCounter(Entrance& entrance) : entrance_(entrance) {}

  void PreSynchronousRequest(grpc::ServerContext* context) override {
    entrance_.core_.activity.Enter();
    BlockingCall& call = this_call.emplace(entrance_.Identify(*context));
    // Even a refusal would hold the thread until the client had read it.
    if (!call.origin.ok() ||
        !call.thread.emplace(call.origin->peer.tenant->limits).Add(Resource::kThreads).ok()) {
      entrance_.HangUp(*context);
    }
    // A call is a use of its connection only once it is admitted, which reflection never is. So its
    // stream, which grpcurl leaves open, neither keeps a connection nor has it cut.
  }
  void PostSynchronousRequest(grpc::ServerContext* /*context*/) override {
    this_call.reset();
    entrance_.core_.activity.Leave();
  }

 private:
  Entrance& entrance_;
};

std::unique_ptr<grpc::Server::GlobalCallbacks> Entrance::NewCallCounter() {
  return std::make_unique<CallCounter>(*this);
}

absl::StatusOr<Origin> Entrance::Identify(const grpc::ServerContext& context) const {
  const std::string name = context.peer();
  Origin origin;
  if (const int fd = FdIn(name); fd >= 0) {
    // Asking the socket itself leaves no table of fd numbers to go stale.
    NNMUX_ASSIGN_OR_RETURN(origin.peer, core_.tenants.Identify(fd));
    return origin;
  }
  origin.connection = connections_.Find(name);
  if (origin.connection == nullptr) return absl::UnavailableError("the connection has been cut");
  NNMUX_ASSIGN_OR_RETURN(origin.peer,
                         access_.Identify(Metadata(context, kAuthorizationKey).value_or(""),
                                          CertificateNames(context)));
  NNMUX_RETURN_IF_ERROR(origin.connection->ChargeTo(origin.peer.tenant));
  return origin;
}

void Entrance::HangUp(const grpc::ServerContext& context) const {
  const std::string name = context.peer();
  if (const int fd = FdIn(name); fd >= 0) {
    const LentSocket socket(fd);
    if (!context.IsCancelled()) socket.HangUp();
  } else if (const std::shared_ptr<TcpConnection> connection = connections_.Find(name)) {
    connection->HangUp();
  }
}

grpc::Status Entrance::Admit(grpc::ServerContext& context,
                             const std::function<absl::Status(const Caller&)>& work, bool always) {
  this_call->Begin(TcpConnection::Use::kWork);
  const absl::Status status = Run(context, work, always);
  this_call->Begin(TcpConnection::Use::kWait);
  if (!status.ok() && core_.activity.Admit().ok()) {
    context.AddTrailingMetadata(kNoRetryKey, "1");
  }
  return ToGrpc(status);
}

absl::Status Entrance::Run(const grpc::ServerContext& context,
                           const std::function<absl::Status(const Caller&)>& work,
                           bool always) try {
  NNMUX_RETURN_IF_ERROR(this_call->origin.status());
  // gRPC cancels a connection's calls before it closes the fd. So if the call is live now, the
  // number had not passed to another connection when it was read.
  if (context.IsCancelled()) return absl::CancelledError("the call was cancelled");
  Requester requester = {this_call->origin->peer};
  if (const auto token = Metadata(context, kSessionKey)) {
    NNMUX_ASSIGN_OR_RETURN(requester.session,
                           core_.sessions.Find(std::string(*token), requester.peer));
  }
  const Caller caller(context, std::move(requester));
  Charge charge = caller.NewCharge();
  if (!always) {
    NNMUX_RETURN_IF_ERROR(core_.activity.Admit());
    NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kCalls));
  }
  return work(caller);
} catch (const std::bad_alloc&) {
  return OverLimit("the daemon is out of memory");
} catch (const std::system_error& error) {
  return OverLimit("the daemon cannot start a thread: ", error.what());
}

BlockingCall& ThisCall() { return this_call.value(); }

absl::Status HoldMessages(size_t bytes, BlockingCall& call) {
  constexpr size_t kFreeBytes = size_t{256} << 10;
  const auto [fewer, more] = std::minmax(bytes, call.message_bytes);
  if (more - fewer <= kFreeBytes) return absl::OkStatus();
  call.messages.reset();
  call.message_bytes = 0;
  if (bytes <= kFreeBytes) return absl::OkStatus();
  NNMUX_RETURN_IF_ERROR(call.origin.status());
  Charge& charge = call.messages.emplace(call.origin->peer.tenant->limits);
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kBufferBytes, bytes));
  call.message_bytes = bytes;
  return absl::OkStatus();
}

WaitForClient::WaitForClient(const BlockingCall& call) {
  call.Begin(TcpConnection::Use::kWait, use_);
}

IdleStream::IdleStream(Entrance& entrance) : activity_(entrance.core().activity) {
  this_call->Begin(TcpConnection::Use::kOpenStream);
  activity_.Leave();
}

IdleStream::~IdleStream() {
  activity_.Enter();
  this_call->Begin(TcpConnection::Use::kWait);
}

}  // namespace nnmux
