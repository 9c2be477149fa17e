#include "daemon/oip/grpc_service.h"

#include "inference/inference.grpc.pb.h"
#include "proto/stream_reading.h"

namespace nnmux::oip {
namespace {

namespace pb = inference;
using grpc::ServerContext;
using grpc::Status;

// The protocol charges for tensors itself.
template <typename Request>
size_t BytesBesideData(const Request& request) {
  size_t bytes = request.ByteSizeLong();
  if constexpr (std::is_same_v<Request, pb::ModelInferRequest>) {
    for (const std::string& raw : request.raw_input_contents()) bytes -= raw.size();
    for (const auto& input : request.inputs()) bytes -= input.contents().ByteSizeLong();
  }
  return bytes;
}

class Service final : public pb::GRPCInferenceService::Service {
 public:
  Service(Entrance& entrance, Protocol& protocol) : entrance_(entrance), protocol_(protocol) {}

  Status ServerLive(ServerContext* context, const pb::Nothing* /*request*/,
                    pb::LiveResponse* response) override {
    response->set_live(true);
    return Admit(context, /*always=*/true);
  }
  Status ServerReady(ServerContext* context, const pb::Nothing* /*request*/,
                     pb::ReadyResponse* response) override {
    response->set_ready(protocol_.access().is_ready());
    return Admit(context, /*always=*/true);
  }
  Status ServerMetadata(ServerContext* context, const pb::Nothing* request,
                        pb::ServerMetadataResponse* response) override {
    return Answer(&Protocol::ServerMetadata, context, request, response);
  }
  Status ModelReady(ServerContext* context, const pb::ModelRequest* request,
                    pb::ReadyResponse* response) override {
    return Answer(&Protocol::ModelReady, context, request, response);
  }
  Status ModelMetadata(ServerContext* context, const pb::ModelRequest* request,
                       pb::ModelMetadataResponse* response) override {
    return Answer(&Protocol::ModelMetadata, context, request, response);
  }
  Status ModelConfig(ServerContext* context, const pb::ModelRequest* request,
                     pb::ModelConfigResponse* response) override {
    return Answer(&Protocol::ModelConfig, context, request, response);
  }
  Status ModelStatistics(ServerContext* context, const pb::ModelRequest* request,
                         pb::ModelStatisticsResponse* response) override {
    return Answer(&Protocol::ModelStatistics, context, request, response);
  }
  Status ModelInfer(ServerContext* context, const pb::ModelInferRequest* request,
                    pb::ModelInferResponse* response) override {
    return Answer(&Protocol::ModelInfer, context, request, response);
  }
  Status ModelStreamInfer(ServerContext* context,
                          grpc::ServerReaderWriter<pb::ModelStreamInferResponse,
                                                   pb::ModelInferRequest>* stream) override;
  Status RepositoryIndex(ServerContext* context, const pb::RepositoryIndexRequest* request,
                         pb::RepositoryIndexResponse* response) override {
    return Answer(&Protocol::RepositoryIndex, context, request, response);
  }
  Status RepositoryModelLoad(ServerContext* context, const pb::RepositoryModelRequest* request,
                             pb::Nothing* response) override {
    return Answer(&Protocol::RepositoryModelLoad, context, request, response);
  }
  Status RepositoryModelUnload(ServerContext* context, const pb::RepositoryModelRequest* request,
                               pb::Nothing* response) override {
    return Answer(&Protocol::RepositoryModelUnload, context, request, response);
  }

  Status SystemSharedMemoryStatus(ServerContext* context, const pb::RegionRequest* /*request*/,
                                  pb::Nothing* /*response*/) override {
    return Admit(context);
  }
  Status SystemSharedMemoryRegister(ServerContext* context, const pb::RegionRequest* /*request*/,
                                    pb::Nothing* /*response*/) override {
    return RefuseRegion(context);
  }
  Status SystemSharedMemoryUnregister(ServerContext* context, const pb::RegionRequest* /*request*/,
                                      pb::Nothing* /*response*/) override {
    return Admit(context);
  }
  Status CudaSharedMemoryStatus(ServerContext* context, const pb::RegionRequest* /*request*/,
                                pb::Nothing* /*response*/) override {
    return Admit(context);
  }
  Status CudaSharedMemoryRegister(ServerContext* context, const pb::RegionRequest* /*request*/,
                                  pb::Nothing* /*response*/) override {
    return RefuseRegion(context);
  }
  Status CudaSharedMemoryUnregister(ServerContext* context, const pb::RegionRequest* /*request*/,
                                    pb::Nothing* /*response*/) override {
    return Admit(context);
  }

 private:
  // For a call that has no work to do.
  Status Admit(ServerContext* context, bool always = false) {
    return entrance_.Admit(
        *context, [](const Caller&) { return absl::OkStatus(); }, always);
  }

  Status RefuseRegion(ServerContext* context) {
    return entrance_.Admit(*context, [](const Caller&) { return Protocol::NoSharedMemory(); });
  }

  template <typename Method, typename Request, typename Response>
  absl::Status Invoke(Method method, const Caller& caller, const Request& request,
                      Response& response) {
    return WithMessagesHeld(BytesBesideData(request), response, [&] {
      Charge charge = caller.NewCharge();
      const Call call = {caller.requester(), [&] { return caller.HasGone(); }, charge,
                         caller.deadline()};
      return (protocol_.*method)(call, request, response);
    });
  }

  template <typename Method, typename Request, typename Response>
  Status Answer(Method method, ServerContext* context, const Request* request, Response* response) {
    return entrance_.Admit(*context, [&](const Caller& caller) {
      return Invoke(method, caller, *request, *response);
    });
  }

  // Fails only if the stream must end. A request's own error goes into its answer.
  Status AnswerInStream(ServerContext& context, const pb::ModelInferRequest& request,
                        pb::ModelStreamInferResponse& answer);

  Entrance& entrance_;
  Protocol& protocol_;
};

Status Service::AnswerInStream(ServerContext& context, const pb::ModelInferRequest& request,
                               pb::ModelStreamInferResponse& answer) {
  // The stream may have outlasted its credentials.
  if (const auto origin = entrance_.Identify(context); !origin.ok()) return ToGrpc(origin.status());
  return entrance_.Admit(context, [&](const Caller& caller) {
    pb::ModelInferResponse& response = *answer.mutable_infer_response();
    const absl::Status status = Invoke(&Protocol::ModelInfer, caller, request, response);
    if (!status.ok()) {
      answer.set_error_message(ToGrpc(status).error_message());
      response.set_id(request.id());
    }
    (*response.mutable_parameters())["triton_final_response"].set_bool_param(true);
    return HoldMessages(answer.ByteSizeLong());
  });
}

Status Service::ModelStreamInfer(
    ServerContext* context,
    grpc::ServerReaderWriter<pb::ModelStreamInferResponse, pb::ModelInferRequest>* stream) {
  Status status = Admit(context);
  while (status.ok()) {
    pb::ModelStreamInferResponse answer;
    {
      pb::ModelInferRequest request;  // Nobody pays for it while the answer waits.
      if (const IdleStream idle(entrance_); !ReadOrExplain(*stream, request, status)) break;
      status = AnswerInStream(*context, request, answer);
    }
    if (status.ok() && !stream->Write(answer)) break;
    HoldMessages(0).IgnoreError();
  }
  return status;
}

}  // namespace

std::vector<NamedService> GrpcServices(Entrance& entrance, Protocol& protocol) {
  std::vector<NamedService> services;
  services.push_back({pb::GRPCInferenceService::service_full_name(),
                      std::make_unique<Service>(entrance, protocol)});
  return services;
}

}  // namespace nnmux::oip
