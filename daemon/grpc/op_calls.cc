#include "daemon/grpc/calls.h"
#include "daemon/monitor/json.h"
#include "daemon/ops/plugin_folder.h"

namespace nnmux::calls {
namespace {

Json TextOrNull(const std::string& text) { return text.empty() ? Json() : Json(Printable(text)); }

Json DescribeOperator(const Plugin& plugin, const PluginOperator& op) {
  return {{"name", Printable(plugin.NameOf(op))},
          {"interface", op.interface},
          {"target", op.target},
          {"version", op.version},
          {"infers_shapes", op.infers_shapes != 0},
          {"shape_rule", TextOrNull(plugin.RuleOf(op))},
          {"problem", TextOrNull(op.problem)},
          {"notes", op.notes}};
}

Json Describe(const PluginSet& plugins, const Plugin& plugin, const Peer& viewer) {
  const bool is_opening = plugin.IsOpening();
  const absl::Status failure = is_opening ? absl::OkStatus() : plugin.facts.get().status();
  Json errors = Json::array();
  // A failure's text has the daemon's paths.
  if (!failure.ok())
    errors.push_back(viewer.is_admin ? Printable(Cat(failure.message()))
                                     : "it cannot be used; an administrator can see why");
  for (const std::string& conflict : plugins.Conflicts(plugin)) errors.push_back(conflict);
  const char* const state = is_opening                         ? "opening"
                            : !failure.ok()                    ? "failed"
                            : !errors.empty()                  ? "conflict"
                            : !plugin.settings.runtime.empty() ? "stored"
                                                               : "ready";
  const Package* const package = plugin.package.get();
  Json json = {{"name", Printable(plugin.name)},
               {"state", state},
               {"errors", errors},
               {"override", plugin.settings.overrides},
               {"for", TextOrNull(plugin.settings.runtime)},
               {"digest", package != nullptr ? Json(package->digest) : Json()},
               {"entry", package != nullptr ? Json(package->entry) : Json()},
               {"files", Json::array()},
               {"operators", Json::array()}};
  if (viewer.is_admin) json["path"] = Printable(plugin.path);
  if (package == nullptr) return json;
  for (const auto& [name, file] : package->files)
    json["files"].push_back({{"name", name}, {"bytes", file.size()}});
  for (const PluginOperator& op : plugin.operators())
    json["operators"].push_back(DescribeOperator(plugin, op));
  return json;
}

Json List(const PluginSet& plugins, const Peer& viewer) {
  Json list = Json::array();
  for (const Plugin& plugin : plugins.all()) list.push_back(Describe(plugins, plugin, viewer));
  return {{"plugins", list}};
}

// The folder's plugins, each with whether it is the version that loads get now.
absl::StatusOr<Json> Check(OpRegistry& registry, const Peer& viewer) {
  NNMUX_ASSIGN_OR_RETURN(const PluginSet found, registry.Check());
  const std::shared_ptr<const PluginSet> current = registry.current();
  Json report = List(found, viewer);
  for (Json& plugin : report["plugins"]) {
    const Plugin* const known = current->Find(plugin["name"].get<std::string>());
    plugin["in_use"] = known != nullptr && known->package != nullptr &&
                       plugin["digest"] == known->package->digest &&
                       (known->IsOpening() || known->facts.get().ok());
  }
  return report;
}

absl::Status Add(OpRegistry& registry, const v1::ManageOpsRequest& request) {
  OpRegistry::Upload upload{request.name(), {}, request.overrides(), request.runtime()};
  if (std::cmp_greater(request.files_size(), kMostPluginFiles))
    return OverLimit("there are ", request.files_size(), " files, over the limit of ",
                     kMostPluginFiles);
  for (const v1::ManageOpsRequest::File& file : request.files()) {
    NNMUX_RETURN_IF_ERROR(CheckPluginFileName(file.name()));
    NNMUX_ASSIGN_OR_RETURN(SealedFile sealed,
                           SealedFile::CopyBytes(std::as_bytes(std::span(file.content()))));
    if (!upload.files.emplace(file.name(), std::move(sealed)).second)
      return Invalid("two files are named ", Quoted(file.name()));
  }
  return registry.Add(std::move(upload));
}

absl::StatusOr<Json> Manage(OpRegistry& registry, const Peer& peer,
                            const v1::ManageOpsRequest& request) {
  const std::string& action = request.action();
  if (action != "list" && action != "show") {
    if (action != "check" && action != "add" && action != "remove") {
      return Invalid("unknown action ", Quoted(action),
                     "; expected list, show, check, add or remove");
    }
    if (!peer.is_admin) {
      return absl::PermissionDeniedError(
          Cat("only an administrator may ", action, " plugins; use the administration socket"));
    }
  }
  if (action == "check") return Check(registry, peer);
  if (action == "add") NNMUX_RETURN_IF_ERROR(Add(registry, request));
  if (action == "remove") NNMUX_RETURN_IF_ERROR(registry.Remove(request.name()));

  const std::shared_ptr<const PluginSet> plugins = registry.current();
  plugins->AwaitBriefly();
  if (action == "list" || action == "remove") return List(*plugins, peer);
  const Plugin* const plugin = plugins->Find(request.name());
  if (plugin == nullptr) return OpRegistry::Unknown(request.name());
  return Describe(*plugins, *plugin, peer);
}

}  // namespace

absl::Status ManageOps(Core& core, const Caller& caller, const v1::ManageOpsRequest& request,
                       v1::Report& response) {
  NNMUX_RETURN_IF_ERROR(CheckNotAnonymous(caller.peer(), "see its plugins"));
  NNMUX_ASSIGN_OR_RETURN(const Json report, Manage(core.ops, caller.peer(), request));
  response.set_json(Dump(report));
  return absl::OkStatus();
}

}  // namespace nnmux::calls
