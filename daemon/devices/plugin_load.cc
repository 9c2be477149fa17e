#include "daemon/devices/plugin_load.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "daemon/workers/workers.h"
#include "graph/plugin_node.h"

namespace nnmux {
namespace {

// 1 stands in for each dynamic extent. Nothing if a rank is unknown.
std::optional<std::vector<Shape>> TrialShapes(const Model& model) {
  std::vector<Shape> shapes;
  for (const Port& port : model.inputs) {
    if (!port.dimensions) return std::nullopt;
    Shape& shape = shapes.emplace_back();
    for (const Dimension& dimension : *port.dimensions)
      shape.push_back(dimension.extent == Dimension::kDynamic ? 1 : dimension.extent);
  }
  for (const ModelState& state : model.states) shapes.push_back(state.initial.shape());
  return shapes;
}

}  // namespace

PluginLoad::PluginLoad(const PluginSet& plugins, std::set<std::string> declined, Workers& workers,
                       std::string owner)
    : plugins_(plugins),
      declined_(std::move(declined)),
      workers_(workers),
      owner_(std::move(owner)) {}

absl::StatusOr<std::optional<PluginOffer>> PluginLoad::Find(const PluginQuery& query) {
  if (query.is_defined && declined_.contains(std::string(query.node))) return std::nullopt;
  NNMUX_ASSIGN_OR_RETURN(std::optional<PluginOffer> offer, plugins_.Resolve(query));
  missed_operator_ |= !offer && !query.is_defined;
  if (!offer) return offer;
  used_.insert(offer->package);
  taken_[std::string(query.node)] = {offer->package, offer->op, query.is_defined};
  has_overrides_ |= query.is_defined;
  return offer;
}

absl::StatusOr<std::vector<absl::Status>> PluginLoad::Supports(const Graph& graph) const {
  std::vector<absl::Status> verdicts;
  for (const Node* node = graph.first(); node != nullptr; node = node->next)
    verdicts.push_back(node->op == kPluginNode ? absl::OkStatus()
                                               : Unsupported("no plugin has it"));
  return verdicts;
}

absl::StatusOr<std::shared_ptr<const Executable>> PluginLoad::Compile(Graph graph) const {
  const auto compile = [&]() -> absl::StatusOr<std::shared_ptr<const Executable>> {
    Workers::Options options{owner_};
    for (const std::string& name : used_) options.packages.push_back(plugins_.Find(name)->package);
    NNMUX_ASSIGN_OR_RETURN(const auto backend, workers_.Open(kOpsBackend, options));
    if (has_overrides_) {  // A compile would tell of only the first node that is declined.
      NNMUX_ASSIGN_OR_RETURN(const std::vector<absl::Status> verdicts, backend->Supports(graph));
      const std::vector<Node*> nodes = graph.Nodes();
      for (size_t index = 0; index < nodes.size(); ++index) {
        const auto taken = taken_.find(nodes[index]->name);
        if (absl::IsUnimplemented(verdicts[index]) && taken != taken_.end() &&
            taken->second.overrides)
          newly_declined_.insert(taken->first);
      }
    }
    return backend->Compile(std::move(graph));
  };
  absl::StatusOr<std::shared_ptr<const Executable>> executable = compile();
  NoteVerdict(executable.status());
  failure_.Update(executable.status());
  return executable;
}

void PluginLoad::TryOverrides(const Executable& executable, const Model& model) {
  const std::optional<std::vector<Shape>> shapes = TrialShapes(model);
  if (has_overrides_ && shapes) NoteVerdict(executable.Specialize(*shapes).status());
}

void PluginLoad::NoteVerdict(const absl::Status& verdict) const {
  if (!absl::IsUnimplemented(verdict)) return;
  for (const auto& [node, taken] : taken_) {
    if (taken.overrides && absl::StrContains(verdict.message(), NodeLabel(node, taken.op)))
      newly_declined_.insert(node);
  }
}

std::set<std::string> PluginLoad::DeclinedAndAlike() const {
  std::set<std::string> operators;
  for (const std::string& node : newly_declined_) operators.insert(taken_.at(node).op);
  std::set<std::string> nodes;
  for (const auto& [node, taken] : taken_) {
    if (taken.overrides && operators.contains(taken.op)) nodes.insert(node);
  }
  return nodes;
}

void PluginLoad::Annotate(Placement& placement) const {
  for (Placement::Entry& entry : placement.nodes) {
    const auto taken = taken_.find(entry.name);
    if (entry.op != kPluginNode || taken == taken_.end()) continue;
    entry.op = taken->second.op;
    entry.reason = Cat("plugin ", Quoted(taken->second.plugin),
                       taken->second.overrides ? " overrides it" : " has it");
  }
  if (declined_.empty()) return;
  placement.notes.push_back(
      Cat("a plugin declined node ", Quoted(*declined_.begin()),
          declined_.size() > 1 ? Cat(" and ", declined_.size() - 1, " more") : "",
          ", for which the built-in operator runs"));
}

absl::Status PluginLoad::WithBrokenPlugins(const absl::Status& refusal) const {
  std::vector<std::string> broken;
  for (const Plugin& plugin : plugins_.all()) {
    if (!plugin.IsOpening() && !plugin.facts.get().ok()) broken.push_back(Quoted(plugin.name));
  }
  if (!missed_operator_ || broken.empty() || !absl::IsUnimplemented(refusal)) return refusal;
  return Unsupported(refusal.message(),
                     "; it may be in a plugin that failed to open: ", absl::StrJoin(broken, ", "),
                     " (see 'nnmux op list')");
}

}  // namespace nnmux
