#include "daemon/grpc/grpc_server.h"

#include <grpc/grpc.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <algorithm>
#include <climits>

#include "daemon/grpc/grpc_log.h"
#include "daemon/grpc/service_host.h"
#include "daemon/grpc/tls_credentials.h"
#include "proto/protocol.h"
#include "proto/remote.h"

namespace nnmux {
namespace {

// gRPC reads a message before any handler can charge for it, so this bounds what it holds.
size_t TransportBytes(uint64_t memory) {
  return std::clamp<uint64_t>(memory / 4, uint64_t{2} * kMaxMessageBytes, uint64_t{4} << 30);
}

// Fewer than all tenants may have together, so that local clients always find some.
constexpr int kMostRemoteThreads = kMostGrpcThreads / 2;
// For remote clients to take their last answers. Closing a TCP socket can discard them.
constexpr std::chrono::milliseconds kFarewell(500);

class Servers final : public GrpcServer {
 public:
  Servers(Core& core, RemoteAccess& access, const RemoteConfig& remote, MoreServices more)
      : more_(std::move(more)), connections_(remote), entrance_(core, access, connections_) {
    grpc::Server::SetGlobalCallbacks(entrance_.NewCallCounter().release());
  }

  absl::Status StartLocal(uint64_t memory);
  absl::Status StartRemote(const RemoteConfig& config, uint64_t memory);

  void Serve(UniqueFd connection) override {
    grpc::AddInsecureChannelFromFd(local_.get(), connection.Release());
  }
  void ServeRemote(UniqueFd connection) override {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.fd = connection.Release();
    acceptor_->HandleNewConnection(&parameters);
  }
  TcpConnections& remote_connections() override { return connections_; }
  void UpdateHealth() override {
    if (std::exchange(has_updated_health_, true)) return;
    local_.UpdateHealth();
    if (remote_) remote_->UpdateHealth();
  }

 private:
  const MoreServices more_;
  TcpConnections connections_;
  Entrance entrance_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::optional<ServiceHost> remote_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  ServiceHost local_{entrance_, more_};
  bool has_updated_health_ = false;
};

absl::Status Servers::StartLocal(uint64_t memory) {
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.SetResourceQuota(
      grpc::ResourceQuota().Resize(TransportBytes(memory)).SetMaxThreads(kMostGrpcThreads));
  // The library reads its connection only during calls, so it would not answer a ping.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, INT_MAX);
  return local_.Start(builder, {});
}

absl::Status Servers::StartRemote(const RemoteConfig& config, uint64_t memory) {
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(static_cast<int>(config.message_size));
  builder.SetResourceQuota(
      grpc::ResourceQuota().Resize(TransportBytes(memory / 2)).SetMaxThreads(kMostRemoteThreads));
  const auto set = [&](const char* name, int64_t value) {
    builder.AddChannelArgument(name, static_cast<int>(value));
  };
  set(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, config.handshake_timeout.count());
  // gRPC acts on it after once or twice as long, give or take a tenth.
  set(GRPC_ARG_MAX_CONNECTION_IDLE_MS, config.request_timeout.count() * 2 / 5);
  // Probing would widen the window of calls whose messages nobody has agreed to read.
  set(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  // A session must not outlive a client whose machine has gone.
  set(GRPC_ARG_KEEPALIVE_TIME_MS, 3 * int64_t{kKeepaliveMs});
  set(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 3 * int64_t{kKeepaliveMs});
  set(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  set(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  set(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, kKeepaliveMs / 2);
  credentials_ = config.has_tls()
                     ? TlsCredentials(entrance_.access(), !config.tls.client_ca.empty())
                     : grpc::InsecureServerCredentials();
  acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials_);
  return remote_.emplace(entrance_, more_).Start(builder, kFarewell);
}

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(Core& core, RemoteAccess& access,
                                                              const RemoteConfig& remote,
                                                              uint64_t memory,
                                                              const MoreServices& more) {
  TakeOverGrpcLog();
  // Never undone. gRPC's own shutdown waits up to 10 s for a thread that a large answer has
  // started.
  grpc_init();
  auto servers = std::make_unique<Servers>(core, access, remote, more);
  NNMUX_RETURN_IF_ERROR(servers->StartLocal(memory));
  if (!remote.listen.empty()) NNMUX_RETURN_IF_ERROR(servers->StartRemote(remote, memory));
  return servers;
}

}  // namespace nnmux
