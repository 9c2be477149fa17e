// Protocol's calls that describe and manage models.
#include <algorithm>

#include "base/picture_shape.h"
#include "daemon/core/inline_call.h"
#include "daemon/oip/protocol.h"
#include "daemon/oip/types.h"

namespace nnmux::oip {
namespace {

namespace pb = inference;

// Clients want a figure. Only the tenant's limits bound a batch.
constexpr int kStatedBatchSize = 1024;

// The protocol cannot say that a rank is unknown.
Shape DeclaredShape(const Port& port) {
  if (!port.dimensions) return {-1};
  Shape shape;
  shape.reserve(port.dimensions->size());
  for (const Dimension& dimension : *port.dimensions) {
    shape.push_back(dimension.extent == Dimension::kDynamic ? -1 : dimension.extent);
  }
  return shape;
}

// Those of `ports` that no feedback takes. `end` is the side of a feedback that would name them.
std::vector<Port> ClientPorts(std::vector<Port> ports, const ProtocolSettings& settings,
                              std::string ProtocolSettings::Feedback::*end) {
  std::erase_if(ports, [&](const Port& port) {
    return std::ranges::count(settings.feedback, port.name, end) > 0;
  });
  return ports;
}

std::vector<Port> InputsOf(const ServedModel& served) {
  return ClientPorts(served.model->inputs, *served.protocol, &ProtocolSettings::Feedback::input);
}

std::vector<Port> OutputsOf(const ServedModel& served) {
  return ClientPorts(served.model->outputs, *served.protocol, &ProtocolSettings::Feedback::output);
}

void Describe(const Port& port, pb::ModelMetadataResponse::Tensor& tensor) {
  const Shape shape = DeclaredShape(port);
  tensor.set_name(port.name);
  tensor.set_datatype(std::string(DatatypeOf(port.type)));
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
}

template <typename Tensor>
void Configure(const Port& port, bool has_batch, Tensor& tensor) {
  const Shape shape = DeclaredShape(port);
  tensor.set_name(port.name);
  tensor.set_data_type(static_cast<pb::DataType>(ConfigNumberOf(port.type)));
  tensor.mutable_dims()->Add(shape.begin() + (has_batch ? 1 : 0), shape.end());
}

// The protocol gives one only to three dimensions.
pb::ModelConfig::Input::Format FormatOf(const Shape& dims) {
  const auto picture = dims.size() == 3 ? PictureShape::Find(dims) : std::nullopt;
  return !picture                 ? pb::ModelConfig::Input::FORMAT_NONE
         : picture->channels_last ? pb::ModelConfig::Input::FORMAT_NHWC
                                  : pb::ModelConfig::Input::FORMAT_NCHW;
}

absl::Status CheckVersion(const std::string& name, const std::string& wanted,
                          std::optional<int64_t> serving) {
  if (wanted.empty() || wanted == VersionText(serving)) return absl::OkStatus();
  return absl::NotFoundError(Cat("version ", Quoted(wanted), " of the model ", Quoted(name),
                                 " is not the one that serves, which is ", VersionText(serving)));
}

std::vector<std::shared_ptr<NamedModel>> VisibleModels(Core& core, const Peer& peer) {
  std::vector<std::shared_ptr<NamedModel>> models = core.named_models.All();
  std::erase_if(models, [&](const auto& model) { return !peer.SeesModel(model->name()); });
  return models;
}

// The ledger does not tell the time of runs that failed from that of the others.
void Describe(const Counts& counts, pb::ModelStatisticsResponse::Model& model) {
  const auto set = [](pb::ModelStatisticsResponse::Duration* duration, int64_t count, int64_t ns) {
    duration->set_count(count);
    duration->set_ns(ns);
  };
  const int64_t succeeded = counts.ended(Outcome::kOk);
  model.set_inference_count(succeeded);
  model.set_execution_count(succeeded);
  pb::ModelStatisticsResponse::Durations& durations = *model.mutable_inference_stats();
  set(durations.mutable_success(), succeeded, counts.total.sum_ns.get());
  set(durations.mutable_fail(), counts.runs() - succeeded, 0);
  set(durations.mutable_queue(), succeeded, counts.wait.sum_ns.get());
  set(durations.mutable_compute_input(), succeeded, 0);
  set(durations.mutable_compute_infer(), succeeded, counts.compute.sum_ns.get());
  set(durations.mutable_compute_output(), succeeded, 0);
  set(durations.mutable_cache_hit(), 0, 0);
  set(durations.mutable_cache_miss(), 0, 0);
}

absl::Status CheckAdministrator(const Call& call, std::string_view action) {
  if (call.requester.peer.is_admin) return absl::OkStatus();
  return absl::PermissionDeniedError(
      Cat("only an administrator may ", action,
          " models, on the administration socket; a model in the daemon's folder loads when it "
          "is first used"));
}

}  // namespace

bool ServedModel::takes_batches() const {
  const auto is_open = [](const Port& port) {
    return port.dimensions && port.dimensions->size() > 1 &&
           port.dimensions->front().extent == Dimension::kDynamic;
  };
  return !has_state() && !model->inputs.empty() && std::ranges::all_of(model->inputs, is_open) &&
         std::ranges::all_of(model->outputs, is_open);
}

absl::Status Protocol::NoSharedMemory() {
  return Unsupported(
      "the shared-memory extensions are not offered, since the daemon opens no name that a client "
      "gives it; send the tensors in the request, or use libnnmux's shared buffers");
}

absl::StatusOr<ServedModel> Protocol::Find(const Call& call, const std::string& name,
                                           const std::string& version) {
  NNMUX_ASSIGN_OR_RETURN(const auto named, FindNamedModel(core_, call.requester.peer, name));
  NNMUX_ASSIGN_OR_RETURN(NamedModel::Served served, named->Serve(call.requester.cpu_time()));
  NNMUX_RETURN_IF_ERROR(CheckVersion(name, version, served.version));
  return ServedModel{std::move(served)};
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the doors call all alike.
absl::Status Protocol::ServerMetadata(const Call& /*call*/, const pb::Nothing& /*request*/,
                                      pb::ServerMetadataResponse& response) {
  response.set_name("nnmux");
  response.set_version(NNMUX_VERSION);
  for (const char* extension : {"binary_tensor_data", "classification", "model_configuration",
                                "model_repository", "schedule_policy", "sequence", "statistics"}) {
    response.add_extensions(extension);
  }
  return absl::OkStatus();
}

absl::Status Protocol::ModelReady(const Call& call, const pb::ModelRequest& request,
                                  pb::ReadyResponse& response) {
  response.set_ready(access_.is_ready() && Find(call, request.name(), request.version()).ok());
  return absl::OkStatus();
}

absl::Status Protocol::ModelMetadata(const Call& call, const pb::ModelRequest& request,
                                     pb::ModelMetadataResponse& response) {
  NNMUX_ASSIGN_OR_RETURN(const ServedModel served, Find(call, request.name(), request.version()));
  response.set_name(request.name());
  response.add_versions(VersionText(served.version));
  response.set_platform(served.model->format);
  for (const Port& port : InputsOf(served)) Describe(port, *response.add_inputs());
  for (const Port& port : OutputsOf(served)) Describe(port, *response.add_outputs());
  return absl::OkStatus();
}

absl::Status Protocol::ModelConfig(const Call& call, const pb::ModelRequest& request,
                                   pb::ModelConfigResponse& response) {
  NNMUX_ASSIGN_OR_RETURN(const ServedModel served, Find(call, request.name(), request.version()));
  const bool has_batch = served.takes_batches();
  pb::ModelConfig& config = *response.mutable_config();
  config.set_name(request.name());
  config.set_platform(served.model->format);
  config.set_backend(served.model->device);
  config.set_max_batch_size(has_batch ? kStatedBatchSize : 0);
  for (const Port& port : InputsOf(served)) {
    pb::ModelConfig::Input& input = *config.add_input();
    Configure(port, has_batch, input);
    input.set_format(FormatOf({input.dims().begin(), input.dims().end()}));
  }
  for (const Port& port : OutputsOf(served)) Configure(port, has_batch, *config.add_output());
  if (served.has_state()) {
    config.mutable_sequence_batching()->set_max_sequence_idle_microseconds(
        std::chrono::microseconds(served.protocol->sequence_timeout).count());
  }
  return absl::OkStatus();
}

absl::Status Protocol::ModelStatistics(const Call& call, const pb::ModelRequest& request,
                                       pb::ModelStatisticsResponse& response) {
  const Peer& peer = call.requester.peer;
  std::vector<std::shared_ptr<NamedModel>> models;
  if (request.name().empty()) {
    models = VisibleModels(core_, peer);
  } else {
    NNMUX_ASSIGN_OR_RETURN(models.emplace_back(), FindNamedModel(core_, peer, request.name()));
  }
  const std::map<std::string, TenantBook> books = core_.monitor->ledger().Read(OnlyTenantFor(peer));
  for (const std::shared_ptr<NamedModel>& model : models) {
    const NamedModel::Report report = model->report();
    NNMUX_RETURN_IF_ERROR(CheckVersion(model->name(), request.version(), report.file.version));
    Counts counts;
    for (const auto& [tenant, book] : books) {
      if (report.model == nullptr) break;
      const auto found = book.models.find(ModelId(*report.model));
      if (found != book.models.end()) counts.Add(found->second.usage.counts);
    }
    pb::ModelStatisticsResponse::Model& added = *response.add_model_stats();
    added.set_name(model->name());
    added.set_version(VersionText(report.file.version));
    Describe(counts, added);
  }
  return absl::OkStatus();
}

absl::Status Protocol::RepositoryIndex(const Call& call, const pb::RepositoryIndexRequest& request,
                                       pb::RepositoryIndexResponse& response) {
  for (const std::shared_ptr<NamedModel>& model : VisibleModels(core_, call.requester.peer)) {
    const NamedModel::Report report = model->report();
    // One that has not been tried yet loads with its first request.
    const bool is_ready = report.model != nullptr || report.error.ok();
    if (request.ready() && !is_ready) continue;
    pb::RepositoryIndexResponse::Model& added = *response.add_models();
    added.set_name(model->name());
    added.set_version(VersionText(report.file.version));
    added.set_state(is_ready ? "READY" : "UNAVAILABLE");
    added.set_reason(Printable(std::string(report.error.message())));
  }
  return absl::OkStatus();
}

absl::Status Protocol::RepositoryModelLoad(const Call& call,
                                           const pb::RepositoryModelRequest& request,
                                           pb::Nothing& /*response*/) {
  NNMUX_RETURN_IF_ERROR(CheckAdministrator(call, "load"));
  if (!request.parameters().empty()) {
    return Unsupported("a load takes no parameter, but has ",
                       Quoted(request.parameters().begin()->first),
                       "; put the model and its settings in the daemon's folder");
  }
  NNMUX_RETURN_IF_ERROR(core_.named_models.Rescan());
  NNMUX_ASSIGN_OR_RETURN(const auto model,
                         FindNamedModel(core_, call.requester.peer, request.model_name()));
  return model->Reload(call.requester.cpu_time());
}

absl::Status Protocol::RepositoryModelUnload(const Call& call,
                                             const pb::RepositoryModelRequest& request,
                                             pb::Nothing& /*response*/) {
  NNMUX_RETURN_IF_ERROR(CheckAdministrator(call, "unload"));
  NNMUX_ASSIGN_OR_RETURN(const auto model,
                         FindNamedModel(core_, call.requester.peer, request.model_name()));
  return model->Suspend();
}

}  // namespace nnmux::oip
