#include "daemon/grpc/grpc_server.h"

#include <grpc/grpc.h>
#include <grpcpp/alarm.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <algorithm>
#include <climits>
#include <set>

#include "daemon/grpc/calls.h"
#include "daemon/grpc/grpc_log.h"
#include "daemon/grpc/held_stream.h"
#include "daemon/grpc/reflection.h"
#include "daemon/grpc/tls_credentials.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "nnmux/v1/nnmux.grpc.pb.h"
#include "proto/protocol.h"
#include "proto/remote.h"
#include "proto/stream_reading.h"

namespace nnmux {
namespace {

namespace health = grpc::health::v1;
using grpc::ServerContext;

// gRPC reads a message before any handler can charge for it, so these bound what it holds.
constexpr int kStreamsPerConnection = 128;
size_t TransportBytes(uint64_t memory) {
  return std::clamp<uint64_t>(memory / 4, uint64_t{2} * kMaxMessageBytes, uint64_t{4} << 30);
}

// With gRPC's default of two, a busy client has a thread started and ended for most of its calls.
constexpr int kMostIdleThreads = 8;
// Fewer than all tenants may have together, so that local clients always find some.
constexpr int kMostRemoteThreads = kMostGrpcThreads / 2;
// Health calls open at once on a connection without credentials. Each may hold 64 KiB of a question
// that is not read.
constexpr int kMostCallsOfAStranger = 4;
// For remote clients to take their last answers. Closing a TCP socket can discard them.
constexpr std::chrono::milliseconds kFarewell(500);

// For a call that may last for days, whose question can be of any size and is charged to nobody.
// Clear() would keep the memory.
template <typename Question>
Question Take(Question& question) {
  Question taken;
  taken.Swap(&question);
  return taken;
}

class InferenceService final
    : public v1::Inference::WithAsyncMethod_OpenSession<v1::Inference::Service> {
 public:
  explicit InferenceService(Entrance& entrance) : entrance_(entrance) {}

  grpc::Status LoadModel(
      ServerContext* context,
      grpc::ServerReaderWriter<v1::LoadModelResponse, v1::LoadModelRequest>* stream) override {
    grpc::Status fault;
    const calls::LoadStream both = {[&](v1::LoadModelRequest& message) {
                                      const WaitForClient wait;
                                      return ReadOrExplain(*stream, message, fault);
                                    },
                                    [&](const v1::LoadModelResponse& message) {
                                      const WaitForClient wait;
                                      return stream->Write(message);
                                    }};
    v1::LoadModelResponse last;
    grpc::Status status = Call(calls::LoadModel, context, &both, last.mutable_model());
    if (!fault.ok()) return fault;
    if (status.ok()) stream->Write(last);
    return status;
  }
  grpc::Status DescribeModel(ServerContext* context, const v1::ModelReference* request,
                             v1::ModelDescription* response) override {
    return Call(calls::DescribeModel, context, request, response);
  }
  grpc::Status Plan(ServerContext* context, const v1::PlanRequest* request,
                    v1::PlanResponse* response) override {
    return Call(calls::Plan, context, request, response);
  }
  grpc::Status Infer(ServerContext* context, const v1::InferRequest* request,
                     v1::InferResponse* response) override {
    return Call(calls::Infer, context, request, response);
  }
  grpc::Status Explain(ServerContext* context, const v1::ExplainRequest* request,
                       v1::Report* response) override {
    return Call(calls::Explain, context, request, response);
  }
  grpc::Status Bind(ServerContext* context, const v1::BindRequest* request,
                    v1::BindResponse* response) override {
    return Call(calls::Bind, context, request, response);
  }
  grpc::Status OpenStream(ServerContext* context, const v1::OpenStreamRequest* request,
                          v1::OpenStreamResponse* response) override {
    return Call(calls::OpenStream, context, request, response);
  }
  grpc::Status GetStream(ServerContext* context, const v1::StreamReference* request,
                         v1::StreamStats* response) override {
    return Call(calls::GetStream, context, request, response);
  }
  grpc::Status ResetStream(ServerContext* context, const v1::StreamReference* request,
                           v1::StreamStats* response) override {
    return Call(calls::ResetStream, context, request, response);
  }
  grpc::Status Release(ServerContext* context, const v1::ReleaseRequest* request,
                       v1::ReleaseResponse* response) override {
    return Call(calls::Release, context, request, response);
  }
  grpc::Status GetStatus(ServerContext* context, const v1::GetStatusRequest* request,
                         v1::Report* response) override {
    return Call(calls::GetStatus, context, request, response);
  }
  grpc::Status ManageModels(ServerContext* context, const v1::ManageModelsRequest* request,
                            v1::Report* response) override {
    return Call(calls::ManageModels, context, request, response);
  }
  grpc::Status ManageOps(ServerContext* context, const v1::ManageOpsRequest* request,
                         v1::Report* response) override {
    return Call(calls::ManageOps, context, request, response);
  }
  grpc::Status GetMetrics(ServerContext* context, const v1::GetMetricsRequest* request,
                          v1::Metrics* response) override {
    return Call(calls::GetMetrics, context, request, response);
  }
  grpc::Status Trace(ServerContext* context, const v1::TraceRequest* request,
                     v1::Report* response) override {
    return Call(calls::Trace, context, request, response);
  }

 private:
  template <typename Handler, typename Question, typename Answer>
  grpc::Status Call(Handler handler, ServerContext* context, Question* question, Answer* answer) {
    // A release only ever lightens the daemon, so neither a drain nor a limit refuses it.
    constexpr bool kAlwaysAdmitted = std::is_same_v<Answer, v1::ReleaseResponse>;
    return entrance_.Admit(
        *context,
        [&](const Caller& caller) { return handler(entrance_.core(), caller, *question, *answer); },
        kAlwaysAdmitted);
  }

  Entrance& entrance_;
};

// Both calls are declared as streams, so that they arrive before their question. gRPC would
// otherwise read a message of any size from a client without credentials.
class HealthService final : public grpc::Service {
 public:
  enum Method { kCheck, kWatch };

  HealthService() {
    for (const char* name : {"/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch"}) {
      AddMethod(new grpc::internal::RpcServiceMethod(
          name, grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
    }
    MarkMethodAsync(kCheck);
    MarkMethodAsync(kWatch);
  }

  using grpc::Service::RequestAsyncBidiStreaming;
};

std::vector<NamedService> WithReflection(std::vector<NamedService> others) {
  std::vector<std::string> names = {v1::Inference::service_full_name(),
                                    health::Health::service_full_name()};
  for (const NamedService& other : others) names.push_back(other.name);
  others.push_back(ReflectionService(std::move(names)));
  return others;
}

// One grpc::Server, with its own threads and memory.
class Server {
 public:
  Server(Entrance& entrance, const MoreServices& more)
      : entrance_(entrance), inference_(entrance), others_(WithReflection(more(entrance))) {}
  ~Server();

  // `farewell` is how long its end waits for connections to close.
  absl::Status Start(grpc::ServerBuilder& builder, std::chrono::milliseconds farewell);
  grpc::Server* get() const { return server_.get(); }
  void UpdateHealth() {
    drain_alarm_.Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &on_drain_);
  }

 private:
  class SessionStream;
  class HealthStream;

  void RunQueue();
  bool Serves(const std::string& service) const;
  health::HealthCheckResponse HealthOf(bool known) const;
  void UpdateHealthWatchers();

  Entrance& entrance_;
  InferenceService inference_;
  HealthService health_;
  const std::vector<NamedService> others_;
  std::chrono::milliseconds farewell_{0};
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::thread queue_thread_;
  // These are the queue's thread's.
  std::set<HealthStream*> health_watchers_;
  std::multiset<std::string> strangers_;  // The peer of each health call without credentials.
  int streams_ = 0;
  bool stopping_ = false;
  QueueEvent on_drain_ = [this](bool) { UpdateHealthWatchers(); };
  QueueEvent on_stop_ = [this](bool) { stopping_ = true; };
  grpc::Alarm drain_alarm_;
  grpc::Alarm stop_alarm_;
};

// Owns a session for as long as the call lasts.
class Server::SessionStream final
    : public HeldStream<grpc::ServerAsyncWriter<v1::OpenSessionResponse>, v1::OpenSessionResponse> {
 public:
  explicit SessionStream(Server& server) : HeldStream(server.entrance_), server_(server) {
    ++server_.streams_;
    server.inference_.RequestOpenSession(&context_, &question_, &io_, server.queue_.get(),
                                         server.queue_.get(), &on_arrival_);
  }
  ~SessionStream() override {
    if (session_) core().sessions.Close(*session_);
    --server_.streams_;
  }

 private:
  Core& core() const { return server_.entrance_.core(); }
  void AwaitNext() override { new SessionStream(server_); }

  absl::Status Begin(const absl::StatusOr<Peer>& peer) override {
    Take(question_);
    NNMUX_RETURN_IF_ERROR(peer.status());
    NNMUX_RETURN_IF_ERROR(core().activity.Admit());
    NNMUX_ASSIGN_OR_RETURN(session_, core().sessions.Open(*peer));
    v1::OpenSessionResponse answer;
    answer.set_token(session_->token());
    Send(answer);
    return absl::OkStatus();
  }

  Server& server_;
  v1::OpenSessionRequest question_;
  std::shared_ptr<Session> session_;
};

// A client without credentials is told of the daemon as a whole, whatever it asks.
class Server::HealthStream final
    : public HeldStream<
          grpc::ServerAsyncReaderWriter<health::HealthCheckResponse, health::HealthCheckRequest>,
          health::HealthCheckResponse> {
 public:
  HealthStream(Server& server, HealthService::Method method)
      : HeldStream(server.entrance_), server_(server), method_(method) {
    ++server_.streams_;
    server.health_.RequestAsyncBidiStreaming(method, &context_, &io_, server.queue_.get(),
                                             server.queue_.get(), &on_arrival_);
  }
  ~HealthStream() override {
    server_.health_watchers_.erase(this);
    if (stranger_) server_.strangers_.erase(*stranger_);
    --server_.streams_;
  }

  void Update() { Send(server_.HealthOf(is_known_)); }

 private:
  void AwaitNext() override { new HealthStream(server_, method_); }

  absl::Status Begin(const absl::StatusOr<Peer>& peer) override {
    if (peer.ok()) {
      if (method_ == HealthService::kWatch) {
        NNMUX_RETURN_IF_ERROR(charge_.emplace(peer->tenant->limits).Add(Resource::kCalls));
      }
      Receive(question_, [this] { Answer(); });
      return absl::OkStatus();
    }
    std::string address = context_.peer();
    if (server_.strangers_.count(address) == kMostCallsOfAStranger) {
      return OverLimit("over the limit of ", kMostCallsOfAStranger,
                       " calls at once on a connection without credentials");
    }
    stranger_ = server_.strangers_.insert(std::move(address));
    Answer();
    return absl::OkStatus();
  }

  void Answer() {
    const health::HealthCheckRequest question = Take(question_);
    is_known_ = server_.Serves(question.service());
    const health::HealthCheckResponse answer = server_.HealthOf(is_known_);
    if (method_ == HealthService::kWatch) {
      server_.health_watchers_.insert(this);
      Send(answer);
    } else if (answer.status() == health::HealthCheckResponse::SERVICE_UNKNOWN) {
      Fail(absl::NotFoundError(Cat("no service is named ", Quoted(question.service()))));
    } else {
      SendLast(answer);
    }
  }

  Server& server_;
  const HealthService::Method method_;
  health::HealthCheckRequest question_;
  bool is_known_ = false;
  std::optional<Charge> charge_;
  std::optional<std::multiset<std::string>::iterator> stranger_;
};

absl::Status Server::Start(grpc::ServerBuilder& builder, std::chrono::milliseconds farewell) {
  farewell_ = farewell;
  builder.RegisterService(&inference_).RegisterService(&health_);
  for (const NamedService& other : others_) builder.RegisterService(other.service.get());
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kStreamsPerConnection);
  // A small compressed message could unpack to any size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetSyncServerOption(grpc::ServerBuilder::CQ_TIMEOUT_MSEC, INT_MAX);
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, kMostIdleThreads);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Otherwise this queue's thread would do all the reading, and each call would cross from it.
  queue_ = builder.AddCompletionQueue(/*is_frequently_polled=*/false);
  server_ = builder.BuildAndStart();
  if (!server_) return absl::InternalError("gRPC did not start");
  queue_thread_ = std::thread([this] { RunQueue(); });
  return absl::OkStatus();
}

Server::~Server() {
  if (!server_) return;
  server_->Shutdown(std::chrono::system_clock::now() + farewell_);
  stop_alarm_.Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &on_stop_);
  queue_thread_.join();
}

void Server::RunQueue() {
  pthread_setname_np(pthread_self(), "nnmux-grpc");
  new SessionStream(*this);
  new HealthStream(*this, HealthService::kCheck);
  new HealthStream(*this, HealthService::kWatch);
  const auto handle_event = [this] {
    void* event = nullptr;
    bool ok = false;
    if (!queue_->Next(&event, &ok)) return false;
    (*static_cast<QueueEvent*>(event))(ok);
    return true;
  };
  // No stream may start an operation on a queue that has been shut down.
  while (!stopping_ || streams_ > 0) handle_event();
  queue_->Shutdown();
  while (handle_event()) {
  }
}

bool Server::Serves(const std::string& service) const {
  return service.empty() || service == v1::Inference::service_full_name() ||
         std::any_of(others_.begin(), others_.end(),
                     [&](const NamedService& other) { return other.name == service; });
}

health::HealthCheckResponse Server::HealthOf(bool known) const {
  health::HealthCheckResponse response;
  response.set_status(!known                          ? health::HealthCheckResponse::SERVICE_UNKNOWN
                      : entrance_.access().is_ready() ? health::HealthCheckResponse::SERVING
                                                      : health::HealthCheckResponse::NOT_SERVING);
  return response;
}

void Server::UpdateHealthWatchers() {
  for (HealthStream* watcher : health_watchers_) watcher->Update();
}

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
  std::optional<Server> remote_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  Server local_{entrance_, more_};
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
