#pragma once

#include <type_traits>

#include "daemon/grpc/calls.h"
#include "daemon/grpc/entrance.h"
#include "nnmux/v1/nnmux.grpc.pb.h"
#include "proto/stream_reading.h"

namespace nnmux {

// Leads each blocking call of nnmux.v1.Inference through the entrance to its function in calls.h.
class InferenceService final
    : public v1::Inference::WithAsyncMethod_OpenSession<v1::Inference::Service> {
 public:
  explicit InferenceService(Entrance& entrance) : entrance_(entrance) {}

  grpc::Status LoadModel(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<v1::LoadModelResponse, v1::LoadModelRequest>* stream) override {
    BlockingCall& call = ThisCall();  // Weights files are read on a side thread.
    grpc::Status fault;
    const auto read = [&](v1::LoadModelRequest& message) {
      const WaitForClient wait(call);
      if (!fault.ok() || !ReadOrExplain(*stream, message, fault)) return false;
      fault = ToGrpc(HoldMessages(BytesBesideData(message), call));
      return fault.ok();
    };
    const auto write = [&](const v1::LoadModelResponse& message) {
      const WaitForClient wait(call);
      return stream->Write(message);
    };
    const calls::LoadStream both = {read, write, [&] { return !fault.ok(); }};
    v1::LoadModelResponse last;
    grpc::Status status = Call(calls::LoadModel, context, &both, last.mutable_model());
    if (!fault.ok()) return fault;
    if (status.ok()) stream->Write(last);
    return status;
  }
  grpc::Status DescribeModel(grpc::ServerContext* context, const v1::ModelReference* request,
                             v1::ModelDescription* response) override {
    return Call(calls::DescribeModel, context, request, response);
  }
  grpc::Status Plan(grpc::ServerContext* context, const v1::PlanRequest* request,
                    v1::PlanResponse* response) override {
    return Call(calls::Plan, context, request, response);
  }
  grpc::Status Infer(grpc::ServerContext* context, const v1::InferRequest* request,
                     v1::InferResponse* response) override {
    return Call(calls::Infer, context, request, response);
  }
  grpc::Status Explain(grpc::ServerContext* context, const v1::ExplainRequest* request,
                       v1::Report* response) override {
    return Call(calls::Explain, context, request, response);
  }
  grpc::Status Bind(grpc::ServerContext* context, const v1::BindRequest* request,
                    v1::BindResponse* response) override {
    return Call(calls::Bind, context, request, response);
  }
  grpc::Status OpenStream(grpc::ServerContext* context, const v1::OpenStreamRequest* request,
                          v1::OpenStreamResponse* response) override {
    return Call(calls::OpenStream, context, request, response);
  }
  grpc::Status GetStream(grpc::ServerContext* context, const v1::StreamReference* request,
                         v1::StreamStats* response) override {
    return Call(calls::GetStream, context, request, response);
  }
  grpc::Status ResetStream(grpc::ServerContext* context, const v1::StreamReference* request,
                           v1::StreamStats* response) override {
    return Call(calls::ResetStream, context, request, response);
  }
  grpc::Status Release(grpc::ServerContext* context, const v1::ReleaseRequest* request,
                       v1::ReleaseResponse* response) override {
    return Call(calls::Release, context, request, response);
  }
  grpc::Status GetStatus(grpc::ServerContext* context, const v1::GetStatusRequest* request,
                         v1::Report* response) override {
    return Call(calls::GetStatus, context, request, response);
  }
  grpc::Status ManageModels(grpc::ServerContext* context, const v1::ManageModelsRequest* request,
                            v1::Report* response) override {
    return Call(calls::ManageModels, context, request, response);
  }
  grpc::Status ManageOps(grpc::ServerContext* context, const v1::ManageOpsRequest* request,
                         v1::Report* response) override {
    return Call(calls::ManageOps, context, request, response);
  }
  grpc::Status GetMetrics(grpc::ServerContext* context, const v1::GetMetricsRequest* request,
                          v1::Metrics* response) override {
    return Call(calls::GetMetrics, context, request, response);
  }
  grpc::Status Trace(grpc::ServerContext* context, const v1::TraceRequest* request,
                     v1::Report* response) override {
    return Call(calls::Trace, context, request, response);
  }

 private:
  template <typename Handler, typename Question, typename Answer>
  grpc::Status Call(Handler handler, grpc::ServerContext* context, Question* question,
                    Answer* answer) {
    // A release only ever lightens the daemon, so neither a drain nor a limit refuses it.
    constexpr bool kAlwaysAdmitted = std::is_same_v<Answer, v1::ReleaseResponse>;
    const auto work = [&](const Caller& caller) {
      return WithMessagesHeld(BytesBesideData(*question), *answer, [&] {
        return handler(entrance_.core(), caller, *question, *answer);
      });
    };
    return entrance_.Admit(*context, work, kAlwaysAdmitted);
  }

  // The calls charge for tensors and model files themselves.
  template <typename Message>
  static size_t BytesBesideData(const Message& message) {
    size_t bytes = message.ByteSizeLong();
    if constexpr (std::is_same_v<Message, v1::InferRequest> ||
                  std::is_same_v<Message, v1::ExplainRequest>) {
      for (const v1::Tensor& input : message.inputs()) bytes -= input.data().size();
    } else if constexpr (std::is_same_v<Message, v1::LoadModelRequest>) {
      bytes -= message.chunk().size();
    }
    return bytes;
  }
  static size_t BytesBesideData(const calls::LoadStream& /*stream*/) { return 0; }

  Entrance& entrance_;
};

}  // namespace nnmux
