// The Open Inference Protocol, whichever transport carries it. docs/triton.md describes it.
#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "daemon/core/core.h"
#include "daemon/core/invocation.h"
#include "daemon/models/named_model.h"
#include "daemon/oip/sequences.h"
#include "daemon/remote/remote_access.h"
#include "inference/inference.pb.h"

namespace nnmux::oip {

// A call that its transport has admitted.
struct Call {
  const Requester& requester;
  std::function<bool()> has_gone;  // Whether nobody is left to want the answer.
  Charge& charge;                  // For the memory that making the answer takes.
  std::chrono::system_clock::time_point deadline = std::chrono::system_clock::time_point::max();
};

// A named model, as one call finds it.
struct ServedModel : NamedModel::Served {
  bool has_state() const { return !model->states.empty() || !protocol->feedback.empty(); }
  // Whether the first dimension of every port is open, and so is taken for a batch's.
  bool takes_batches() const;
};

// A model that is a plain file is version 1.
inline std::string VersionText(std::optional<int64_t> version) { return Cat(version.value_or(1)); }

// Each call is named as in inference.proto, and may take as long as a load or a run. Thread-safe.
class Protocol {
 public:
  Protocol(Core& core, RemoteAccess& access) : core_(core), access_(access) {}

  Core& core() const { return core_; }
  RemoteAccess& access() const { return access_; }

  absl::Status ServerMetadata(const Call& call, const inference::Nothing& request,
                              inference::ServerMetadataResponse& response);
  absl::Status ModelReady(const Call& call, const inference::ModelRequest& request,
                          inference::ReadyResponse& response);
  absl::Status ModelMetadata(const Call& call, const inference::ModelRequest& request,
                             inference::ModelMetadataResponse& response);
  absl::Status ModelConfig(const Call& call, const inference::ModelRequest& request,
                           inference::ModelConfigResponse& response);
  absl::Status ModelStatistics(const Call& call, const inference::ModelRequest& request,
                               inference::ModelStatisticsResponse& response);
  // The response has the outputs that were asked for, in that order, as raw contents.
  absl::Status ModelInfer(const Call& call, const inference::ModelInferRequest& request,
                          inference::ModelInferResponse& response);
  absl::Status RepositoryIndex(const Call& call, const inference::RepositoryIndexRequest& request,
                               inference::RepositoryIndexResponse& response);
  absl::Status RepositoryModelLoad(const Call& call,
                                   const inference::RepositoryModelRequest& request,
                                   inference::Nothing& response);
  absl::Status RepositoryModelUnload(const Call& call,
                                     const inference::RepositoryModelRequest& request,
                                     inference::Nothing& response);

  // The answer to any use of the shared-memory extensions.
  static absl::Status NoSharedMemory();

 private:
  // `version` is empty, or must be the one that serves.
  absl::StatusOr<ServedModel> Find(const Call& call, const std::string& name,
                                   const std::string& version);

  Core& core_;
  RemoteAccess& access_;
  Sequences sequences_{core_.reaper};
};

}  // namespace nnmux::oip
