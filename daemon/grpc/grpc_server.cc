#include "daemon/grpc/grpc_server.h"

#include <grpcpp/alarm.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <algorithm>
#include <climits>
#include <set>

#include "daemon/grpc/calls.h"
#include "daemon/grpc/held_stream.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "nnmux/v1/nnmux.grpc.pb.h"
#include "proto/protocol.h"

namespace nnmux {
namespace {

namespace health = grpc::health::v1;
using grpc::ServerContext;

// gRPC reads a message before any handler can charge for it, so these bound what it holds.
constexpr int kStreamsPerConnection = 128;
size_t TransportBytes(uint64_t memory) {
  return std::clamp<uint64_t>(memory / 4, uint64_t{2} * kMaxMessageBytes, uint64_t{4} << 30);
}

class InferenceService final
    : public v1::Inference::WithAsyncMethod_OpenSession<v1::Inference::Service> {
 public:
  explicit InferenceService(Core& core) : core_(core) {}

  grpc::Status LoadModel(
      ServerContext* context,
      grpc::ServerReaderWriter<v1::LoadModelResponse, v1::LoadModelRequest>* stream) override {
    const calls::LoadStream both = {
        [&](v1::LoadModelRequest& message) { return stream->Read(&message); },
        [&](const v1::LoadModelResponse& message) { return stream->Write(message); }};
    v1::LoadModelResponse last;
    grpc::Status status = Call(calls::LoadModel, context, &both, last.mutable_model());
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
    return ToGrpc(Admit(*context, kAlwaysAdmitted, [&](const Caller& caller) {
      return handler(core_, caller, *question, *answer);
    }));
  }

  absl::Status Admit(const ServerContext& context, bool always,
                     const std::function<absl::Status(const Caller&)>& work) try {
    NNMUX_ASSIGN_OR_RETURN(const Caller caller, Caller::Identify(core_, context));
    Charge charge = caller.NewCharge();
    if (!always) {
      NNMUX_RETURN_IF_ERROR(core_.activity.Admit());
      NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kCalls));
    }
    return work(caller);
  } catch (const std::bad_alloc&) {
    return OverLimit("the daemon is out of memory");
  }

  Core& core_;
};

class HealthService final : public health::Health::WithAsyncMethod_Watch<health::Health::Service> {
 public:
  explicit HealthService(const Activity& activity) : activity_(activity) {}

  health::HealthCheckResponse StateOf(const std::string& service) const {
    health::HealthCheckResponse response;
    const bool known = service.empty() || service == v1::Inference::service_full_name();
    response.set_status(!known                   ? health::HealthCheckResponse::SERVICE_UNKNOWN
                        : activity_.Admit().ok() ? health::HealthCheckResponse::SERVING
                                                 : health::HealthCheckResponse::NOT_SERVING);
    return response;
  }

  grpc::Status Check(ServerContext* /*context*/, const health::HealthCheckRequest* request,
                     health::HealthCheckResponse* response) override {
    *response = StateOf(request->service());
    if (response->status() != health::HealthCheckResponse::SERVICE_UNKNOWN) return grpc::Status::OK;
    return ToGrpc(absl::NotFoundError(Cat("no service is named ", Quoted(request->service()))));
  }

 private:
  const Activity& activity_;
};

// Counts a blocking call of any service, reflection too, until its answer has been sent. That is
// after its handler, and as late as the client likes.
class CallCounter final : public grpc::Server::GlobalCallbacks {
 public:
  explicit CallCounter(Core& core) : core_(core) {}

  void PreSynchronousRequest(ServerContext* context) override {
    core_.activity.Enter();
    const absl::StatusOr<Peer> peer = PeerOf(core_.tenants, *context);
    // Even a refusal would hold the thread until the client had read it.
    if (!peer.ok() || !thread_.emplace(peer->tenant->limits).Add(Resource::kThreads).ok()) {
      HangUp(*context);
    }
  }
  void PostSynchronousRequest(ServerContext* /*context*/) override {
    thread_.reset();
    core_.activity.Leave();
  }

 private:
  static inline thread_local std::optional<Charge> thread_;
  Core& core_;
};

class Server final : public GrpcServer {
 public:
  explicit Server(Core& core) : core_(core), inference_(core), health_(core.activity) {}
  ~Server() override;

  absl::Status Start(uint64_t memory);
  void Serve(UniqueFd connection) override {
    grpc::AddInsecureChannelFromFd(server_.get(), connection.Release());
  }
  void AnnounceDrain() override {
    drain_alarm_.Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &on_drain_);
  }

 private:
  class SessionStream;
  class HealthStream;

  void RunQueue();
  void UpdateHealthWatchers();

  Core& core_;
  InferenceService inference_;
  HealthService health_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::thread queue_thread_;
  // These are the queue's thread's.
  std::set<HealthStream*> health_watchers_;
  int streams_ = 0;
  bool stopping_ = false;
  QueueEvent on_drain_ = [this](bool) { UpdateHealthWatchers(); };
  QueueEvent on_stop_ = [this](bool) { stopping_ = true; };
  grpc::Alarm drain_alarm_;
  grpc::Alarm stop_alarm_;
};

// Owns a session for as long as the call lasts.
class Server::SessionStream final
    : public HeldStream<v1::OpenSessionRequest, v1::OpenSessionResponse> {
 public:
  explicit SessionStream(Server& server) : server_(server) {
    ++server_.streams_;
    Await(server.inference_, &InferenceService::RequestOpenSession, *server.queue_);
  }
  ~SessionStream() override {
    if (session_) server_.core_.sessions.Close(*session_);
    --server_.streams_;
  }

 private:
  void AwaitNext() override { new SessionStream(server_); }
  Tenants& tenants() const override { return server_.core_.tenants; }

  absl::Status Begin(const Peer& peer, const v1::OpenSessionRequest& /*question*/) override {
    NNMUX_RETURN_IF_ERROR(server_.core_.activity.Admit());
    NNMUX_ASSIGN_OR_RETURN(session_, server_.core_.sessions.Open(peer));
    v1::OpenSessionResponse answer;
    answer.set_token(session_->token());
    Send(answer);
    return absl::OkStatus();
  }

  Server& server_;
  std::shared_ptr<Session> session_;
};

class Server::HealthStream final
    : public HeldStream<health::HealthCheckRequest, health::HealthCheckResponse> {
 public:
  explicit HealthStream(Server& server) : server_(server) {
    ++server_.streams_;
    Await(server.health_, &HealthService::RequestWatch, *server.queue_);
  }
  ~HealthStream() override {
    server_.health_watchers_.erase(this);
    --server_.streams_;
  }

  void Update() { Send(server_.health_.StateOf(service_)); }

 private:
  void AwaitNext() override { new HealthStream(server_); }
  Tenants& tenants() const override { return server_.core_.tenants; }

  absl::Status Begin(const Peer& peer, const health::HealthCheckRequest& question) override {
    NNMUX_RETURN_IF_ERROR(charge_.emplace(peer.tenant->limits).Add(Resource::kCalls));
    service_ = question.service();
    server_.health_watchers_.insert(this);
    Update();
    return absl::OkStatus();
  }

  Server& server_;
  std::optional<Charge> charge_;
  std::string service_;
};

absl::Status Server::Start(uint64_t memory) {
  grpc::Server::SetGlobalCallbacks(new CallCounter(core_));
  grpc::ServerBuilder builder;
  builder.RegisterService(&inference_).RegisterService(&health_);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.SetResourceQuota(
      grpc::ResourceQuota().Resize(TransportBytes(memory)).SetMaxThreads(kMostGrpcThreads));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kStreamsPerConnection);
  // A small compressed message could unpack to any size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  // The library reads its connection only during calls, so it would not answer a ping.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, INT_MAX);
  builder.SetSyncServerOption(grpc::ServerBuilder::CQ_TIMEOUT_MSEC, INT_MAX);
  queue_ = builder.AddCompletionQueue();
  server_ = builder.BuildAndStart();
  if (!server_) return absl::InternalError("gRPC did not start");
  queue_thread_ = std::thread([this] { RunQueue(); });
  return absl::OkStatus();
}

Server::~Server() {
  if (!server_) return;
  server_->Shutdown(std::chrono::system_clock::now());
  stop_alarm_.Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &on_stop_);
  queue_thread_.join();
}

void Server::RunQueue() {
  pthread_setname_np(pthread_self(), "nnmux-grpc");
  new SessionStream(*this);
  new HealthStream(*this);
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

void Server::UpdateHealthWatchers() {
  for (HealthStream* watcher : health_watchers_) watcher->Update();
}

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(Core& core, uint64_t memory) {
  auto server = std::make_unique<Server>(core);
  NNMUX_RETURN_IF_ERROR(server->Start(memory));
  return server;
}

}  // namespace nnmux
