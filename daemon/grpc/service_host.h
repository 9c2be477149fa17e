#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <set>
#include <thread>

#include "daemon/grpc/held_stream.h"
#include "daemon/grpc/inference_service.h"
#include "daemon/grpc/services.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace nnmux {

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

// One grpc::Server, with its own threads and memory, and every service on it. It answers health
// calls and holds remote sessions itself, on one thread.
class ServiceHost {
 public:
  ServiceHost(Entrance& entrance, const MoreServices& more);
  ~ServiceHost();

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
  grpc::health::v1::HealthCheckResponse HealthOf(bool known) const;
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

}  // namespace nnmux
