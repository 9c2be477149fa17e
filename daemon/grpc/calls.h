// The blocking calls of nnmux.v1.Inference. Each runs on a thread of gRPC's, and may take long.
#pragma once

#include "daemon/core/core.h"
#include "daemon/grpc/caller.h"
#include "nnmux/v1/nnmux.pb.h"

namespace nnmux::calls {

// The two directions of a LoadModel call. Each returns false at the stream's end.
struct LoadStream {
  std::function<bool(v1::LoadModelRequest&)> read;
  std::function<bool(const v1::LoadModelResponse&)> write;
  // Whether it ended at a message that was refused.
  std::function<bool()> is_broken;
};

// PERMISSION_DENIED for an anonymous client. `purpose` is such as "load a file".
absl::Status CheckNotAnonymous(const Peer& peer, std::string_view purpose);

// What a request names.
absl::StatusOr<std::shared_ptr<const HeldModel>> FindModel(Core& core, const Caller& caller,
                                                           const v1::ModelReference& reference);
// The result keeps the model's charge too, in case the handle is released meanwhile.
std::shared_ptr<const CompiledModel> ModelOf(const std::shared_ptr<const HeldModel>& held);
absl::StatusOr<std::shared_ptr<Stream>> FindStream(const Caller& caller, Handle handle);
// Nothing if it is unspecified.
absl::StatusOr<std::optional<Priority>> ToPriority(v1::Priority number);

absl::Status LoadModel(Core& core, const Caller& caller, const LoadStream& stream,
                       v1::ModelDescription& response);
absl::Status DescribeModel(Core& core, const Caller& caller, const v1::ModelReference& request,
                           v1::ModelDescription& response);
absl::Status Plan(Core& core, const Caller& caller, const v1::PlanRequest& request,
                  v1::PlanResponse& response);
absl::Status Infer(Core& core, const Caller& caller, const v1::InferRequest& request,
                   v1::InferResponse& response);
absl::Status Explain(Core& core, const Caller& caller, const v1::ExplainRequest& request,
                     v1::Report& response);
absl::Status Bind(Core& core, const Caller& caller, const v1::BindRequest& request,
                  v1::BindResponse& response);
absl::Status OpenStream(Core& core, const Caller& caller, const v1::OpenStreamRequest& request,
                        v1::OpenStreamResponse& response);
absl::Status GetStream(Core& core, const Caller& caller, const v1::StreamReference& request,
                       v1::StreamStats& response);
absl::Status ResetStream(Core& core, const Caller& caller, const v1::StreamReference& request,
                         v1::StreamStats& response);
absl::Status Release(Core& core, const Caller& caller, const v1::ReleaseRequest& request,
                     v1::ReleaseResponse& response);
absl::Status GetStatus(Core& core, const Caller& caller, const v1::GetStatusRequest& request,
                       v1::Report& response);
absl::Status ManageModels(Core& core, const Caller& caller, const v1::ManageModelsRequest& request,
                          v1::Report& response);
absl::Status ManageOps(Core& core, const Caller& caller, const v1::ManageOpsRequest& request,
                       v1::Report& response);
absl::Status GetMetrics(Core& core, const Caller& caller, const v1::GetMetricsRequest& request,
                        v1::Metrics& response);
absl::Status Trace(Core& core, const Caller& caller, const v1::TraceRequest& request,
                   v1::Report& response);

}  // namespace nnmux::calls
