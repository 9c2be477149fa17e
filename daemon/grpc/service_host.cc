#include "daemon/grpc/service_host.h"

#include <algorithm>
#include <climits>

#include "daemon/grpc/reflection.h"

namespace nnmux {
namespace {

namespace health = grpc::health::v1;

// gRPC reads a message before any handler can charge for it, so this bounds what it holds.
constexpr int kStreamsPerConnection = 128;
// With gRPC's default of two, a busy client has a thread started and ended for most of its calls.
constexpr int kMostIdleThreads = 8;
// Health calls open at once on a connection without credentials. Each may hold 64 KiB of a question
// that is not read.
constexpr int kMostCallsOfAStranger = 4;

// For a call that may last for days, whose question can be of any size and is charged to nobody.
// Clear() would keep the memory.
template <typename Question>
Question Take(Question& question) {
  Question taken;
  taken.Swap(&question);
  return taken;
}

std::vector<NamedService> WithReflection(std::vector<NamedService> others) {
  std::vector<std::string> names = {v1::Inference::service_full_name(),
                                    health::Health::service_full_name()};
  for (const NamedService& other : others) names.push_back(other.name);
  others.push_back(ReflectionService(std::move(names)));
  return others;
}

}  // namespace

// Owns a session for as long as the call lasts.
class ServiceHost::SessionStream final
    : public HeldStream<grpc::ServerAsyncWriter<v1::OpenSessionResponse>, v1::OpenSessionResponse> {
 public:
  explicit SessionStream(ServiceHost& host) : HeldStream(host.entrance_), host_(host) {
    ++host_.streams_;
    host.inference_.RequestOpenSession(&context_, &question_, &io_, host.queue_.get(),
                                       host.queue_.get(), &on_arrival_);
  }
  ~SessionStream() override {
    if (session_) core().sessions.Close(*session_);
    --host_.streams_;
  }

 private:
  Core& core() const { return host_.entrance_.core(); }
  void AwaitNext() override { new SessionStream(host_); }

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

  ServiceHost& host_;
  v1::OpenSessionRequest question_;
  std::shared_ptr<Session> session_;
};

// A client without credentials is told of the daemon as a whole, whatever it asks.
class ServiceHost::HealthStream final
    : public HeldStream<
          grpc::ServerAsyncReaderWriter<health::HealthCheckResponse, health::HealthCheckRequest>,
          health::HealthCheckResponse> {
 public:
  HealthStream(ServiceHost& host, HealthService::Method method)
      : HeldStream(host.entrance_), host_(host), method_(method) {
    ++host_.streams_;
    host.health_.RequestAsyncBidiStreaming(method, &context_, &io_, host.queue_.get(),
                                           host.queue_.get(), &on_arrival_);
  }
  ~HealthStream() override {
    host_.health_watchers_.erase(this);
    if (stranger_) host_.strangers_.erase(*stranger_);
    --host_.streams_;
  }

  void Update() { Send(host_.HealthOf(is_known_)); }

 private:
  void AwaitNext() override { new HealthStream(host_, method_); }

  absl::Status Begin(const absl::StatusOr<Peer>& peer) override {
    if (peer.ok()) {
      if (method_ == HealthService::kWatch) {
        NNMUX_RETURN_IF_ERROR(charge_.emplace(peer->tenant->limits).Add(Resource::kCalls));
      }
      Receive(question_, [this] { Answer(); });
      return absl::OkStatus();
    }
    std::string address = context_.peer();
    if (host_.strangers_.count(address) == kMostCallsOfAStranger) {
      return OverLimit("over the limit of ", kMostCallsOfAStranger,
                       " calls at once on a connection without credentials");
    }
    stranger_ = host_.strangers_.insert(std::move(address));
    Answer();
    return absl::OkStatus();
  }

  void Answer() {
    const health::HealthCheckRequest question = Take(question_);
    is_known_ = host_.Serves(question.service());
    const health::HealthCheckResponse answer = host_.HealthOf(is_known_);
    if (method_ == HealthService::kWatch) {
      host_.health_watchers_.insert(this);
      Send(answer);
    } else if (answer.status() == health::HealthCheckResponse::SERVICE_UNKNOWN) {
      Fail(absl::NotFoundError(Cat("no service is named ", Quoted(question.service()))));
    } else {
      SendLast(answer);
    }
  }

  ServiceHost& host_;
  const HealthService::Method method_;
  health::HealthCheckRequest question_;
  bool is_known_ = false;
  std::optional<Charge> charge_;
  std::optional<std::multiset<std::string>::iterator> stranger_;
};

ServiceHost::ServiceHost(Entrance& entrance, const MoreServices& more)
    : entrance_(entrance), inference_(entrance), others_(WithReflection(more(entrance))) {}

absl::Status ServiceHost::Start(grpc::ServerBuilder& builder, std::chrono::milliseconds farewell) {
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

ServiceHost::~ServiceHost() {
  if (!server_) return;
  server_->Shutdown(std::chrono::system_clock::now() + farewell_);
  stop_alarm_.Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &on_stop_);
  queue_thread_.join();
}

void ServiceHost::RunQueue() {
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

bool ServiceHost::Serves(const std::string& service) const {
  return service.empty() || service == v1::Inference::service_full_name() ||
         std::any_of(others_.begin(), others_.end(),
                     [&](const NamedService& other) { return other.name == service; });
}

health::HealthCheckResponse ServiceHost::HealthOf(bool known) const {
  health::HealthCheckResponse response;
  response.set_status(!known                          ? health::HealthCheckResponse::SERVICE_UNKNOWN
                      : entrance_.access().is_ready() ? health::HealthCheckResponse::SERVING
                                                      : health::HealthCheckResponse::NOT_SERVING);
  return response;
}

void ServiceHost::UpdateHealthWatchers() {
  for (HealthStream* watcher : health_watchers_) watcher->Update();
}

}  // namespace nnmux
