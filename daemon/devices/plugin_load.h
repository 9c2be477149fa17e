#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "backends/placement.h"
#include "daemon/ops/plugin_set.h"

namespace nnmux {

class Workers;

// One attempt to compile a model with plugins. To the import it says which nodes they take, and to
// the placement it is the backend for those nodes.
class PluginLoad final : public PluginFinder, public Backend {
 public:
  // Nodes named in `declined` stay with the built-in operators.
  PluginLoad(const PluginSet& plugins, std::set<std::string> declined, Workers& workers,
             std::string owner);

  absl::StatusOr<std::optional<PluginOffer>> Find(const PluginQuery& query) override;

  std::string_view name() const override { return kOpsBackend; }
  absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const override;
  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const override;
  void Review() const override {}

  // The plugins that the import gave nodes to.
  const std::set<std::string>& used() const { return used_; }
  // Why a plugin could not compile its nodes, if one could not.
  const absl::Status& failure() const { return failure_; }

  // Plans the model if a plugin overrides any of its nodes, as some decline only once they see the
  // shapes.
  void TryOverrides(const Executable& executable, const Model& model);
  // The overridden nodes that their plugins have declined in this attempt.
  const std::set<std::string>& newly_declined() const { return newly_declined_; }
  // Those, and all others that have their operators.
  std::set<std::string> DeclinedAndAlike() const;

  // Gives the plugins' nodes their operators' names, and says which were declined.
  void Annotate(Placement& placement) const;
  // `refusal`, with the plugins that might have had an unknown operator if they were not broken.
  absl::Status WithBrokenPlugins(const absl::Status& refusal) const;

 private:
  struct Taken {
    std::string plugin;
    std::string op;
    bool overrides = false;  // There is something to fall back on.
  };

  // Records a decline if the verdict on a whole compile or plan is one. Its text names the node.
  void NoteVerdict(const absl::Status& verdict) const;

  const PluginSet& plugins_;
  const std::set<std::string> declined_;
  Workers& workers_;
  const std::string owner_;
  std::map<std::string, Taken> taken_;  // By the nodes' names.
  std::set<std::string> used_;
  bool has_overrides_ = false;
  bool missed_operator_ = false;
  mutable std::set<std::string> newly_declined_;
  mutable absl::Status failure_;
};

}  // namespace nnmux
