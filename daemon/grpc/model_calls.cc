#include "absl/strings/str_split.h"
#include "daemon/core/inline_call.h"
#include "daemon/grpc/calls.h"
#include "daemon/models/named_model.h"
#include "daemon/monitor/json.h"

namespace nnmux::calls {
namespace {

using Models = std::vector<std::shared_ptr<NamedModel>>;

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

// A dimension is its extent, or if that is dynamic, its name. An unknown rank is null.
Json Describe(const std::vector<Port>& ports) {
  Json described = Json::array();
  for (const Port& port : ports) {
    Json shape;
    if (port.dimensions) {
      shape = Json::array();
      for (const Dimension& dimension : *port.dimensions) {
        shape.push_back(dimension.extent == Dimension::kDynamic ? Json(dimension.name)
                                                                : Json(dimension.extent));
      }
    }
    described.push_back({{"name", port.name}, {"type", Name(port.type)}, {"shape", shape}});
  }
  return described;
}

Json Describe(const ModelSettings& settings) {
  const auto& timeout = settings.idle_timeout;
  return {{"pinned", settings.pinned},
          {"preload", settings.preload},
          {"idle_timeout_ms", timeout ? Json(timeout->count()) : Json()},
          {"device", settings.device},
          {"version", OrNull(settings.version)}};
}

std::string StateOf(const NamedModel::Report& report, const ModelCondition& condition) {
  if (report.model == nullptr) return report.error.ok() ? "unloaded" : "failed";
  return condition.suspended ? "suspended" : "ready";
}

Json Describe(const NamedModel& model, const Peer& viewer, bool in_full) {
  const NamedModel::Report report = model.report();
  const ModelCondition condition = report.model ? report.model->condition() : ModelCondition();
  const ModelFile file = model.ChosenFile(report);
  Json json = {
      {"name", model.name()},
      {"state", StateOf(report, condition)},
      {"pinned", report.pinned},
      {"version", OrNull(file.version)},
      {"file", file.label},
      {"digest", report.model ? Json(condition.digest) : Json()},
      {"resident_bytes", condition.resident_bytes},
      {"file_bytes", condition.file_bytes},
      {"reloads", model.history().reloads.load()},
      {"wakes", model.history().wakes.load()},
      {"error", report.error.ok() ? Json() : Json(Printable(std::string(report.error.message())))}};
  if (viewer.is_admin) {
    json["path"] = Printable(file.path.string());
    json["holders"] = report.holders;
    json["outdated_holders"] = report.outdated;
  }
  if (!in_full) return json;
  json["settings"] = Describe(report.source.settings);
  if (report.model == nullptr) return json;
  json["format"] = report.model->format;
  json["device"] = report.model->device;
  json["inputs"] = Describe(report.model->inputs);
  json["outputs"] = Describe(report.model->outputs);
  return json;
}

Json List(const Models& models, const Peer& viewer) {
  Json list = Json::array();
  for (const auto& model : models) {
    if (viewer.SeesModel(model->name()))
      list.push_back(Describe(*model, viewer, /*in_full=*/false));
  }
  return {{"models", list}};
}

// One broken model does not keep the others from being reloaded.
absl::Status ReloadAll(const Models& models, const std::shared_ptr<TimeAccount>& payer) {
  absl::Status failure;
  for (const auto& model : models) {
    const NamedModel::Report report = model->report();
    if (report.model == nullptr && report.error.ok()) continue;
    const absl::Status status = model->Reload(payer);
    if (status.ok()) continue;
    failure = failure.ok() ? status
                           : absl::Status(failure.code(),
                                          Cat(failure.message(), "; and ", status.message()));
  }
  return failure;
}

// In the backend's own words.
Json Describe(const absl::StatusOr<Properties>& properties) {
  if (!properties.ok()) return {{"error", Printable(std::string(properties.status().message()))}};
  Json described = Json::object();
  for (const auto& [key, value] : *properties) described[Printable(key)] = Printable(value);
  return described;
}

// Takes them off the end of "set\nKEY=VALUE\nKEY=VALUE".
absl::StatusOr<Properties> TakeChanges(std::string& action) {
  const std::vector<std::string> lines = absl::StrSplit(action, '\n');
  if (lines[0] != "set") return Properties();
  action = lines[0];
  if (lines.size() == 1) return Invalid("there is nothing to set; expected KEY=VALUE");
  Properties changes;
  for (const std::string& line : std::span(lines).subspan(1)) {
    if (line.find('=') == std::string::npos) return Invalid(Quoted(line), " is not KEY=VALUE");
    changes.push_back(absl::StrSplit(line, absl::MaxSplits('=', 1)));
  }
  return changes;
}

absl::StatusOr<Json> Manage(Core& core, const Caller& caller, std::string action,
                            const std::string& name) {
  NamedModels& models = core.named_models;
  const Peer& peer = caller.peer();
  const std::shared_ptr<TimeAccount>& payer = caller.requester().cpu_time();
  if (action == "list") return List(models.All(), peer);
  NNMUX_ASSIGN_OR_RETURN(const Properties changes, TakeChanges(action));
  if (action != "show") {
    constexpr std::string_view kChanging[] = {"reload", "pin", "unpin", "suspend", "set"};
    if (std::ranges::count(kChanging, action) == 0) {
      return Invalid("unknown action ", Quoted(action),
                     "; expected list, show, reload, pin, unpin, suspend or set");
    }
    if (!peer.is_admin) {
      return absl::PermissionDeniedError(
          Cat("only an administrator may ", action, " models; use the administration socket"));
    }
  }
  if (action == "reload") {
    NNMUX_RETURN_IF_ERROR(models.Rescan());
    if (name.empty()) {
      NNMUX_RETURN_IF_ERROR(ReloadAll(models.All(), payer));
      return List(models.All(), peer);
    }
  }
  if (name.empty()) return Invalid("name is empty; expected the model to ", action);
  NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<NamedModel> model, FindNamedModel(core, peer, name));
  if (action == "reload") NNMUX_RETURN_IF_ERROR(model->Reload(payer));
  if (action == "pin" || action == "unpin")
    NNMUX_RETURN_IF_ERROR(model->Pin(action == "pin", payer));
  if (action == "suspend") NNMUX_RETURN_IF_ERROR(model->Suspend());
  // A filter's custom properties can hold keys and paths, and asking for them holds up its runs.
  if (!peer.is_admin) return Describe(*model, peer, /*in_full=*/true);
  const absl::StatusOr<Properties> properties = model->Manage(changes, payer);
  if (action == "set") NNMUX_RETURN_IF_ERROR(properties.status());
  Json described = Describe(*model, peer, /*in_full=*/true);
  described["properties"] = Describe(properties);
  return described;
}

}  // namespace

absl::Status ManageModels(Core& core, const Caller& caller, const v1::ManageModelsRequest& request,
                          v1::Report& response) {
  NNMUX_ASSIGN_OR_RETURN(const Json report, Manage(core, caller, request.action(), request.name()));
  response.set_json(Dump(report));
  return absl::OkStatus();
}

}  // namespace nnmux::calls
