#pragma once

#include <string>
#include <vector>

#include "backends/ops/host.h"

namespace nnmux::ops {

// A node of a graph, with the targets that have accepted it.
struct BoundNode {
  // `status`, with the names of the plugin, the operator and the node.
  absl::Status Named(const absl::Status& status) const;

  const Node* node = nullptr;
  PluginNode spec;
  std::vector<const HostedOperator*> targets;  // The preferred one first.
};

// The operators of a worker's plugins. Thread-safe.
class Catalogue {
 public:
  // An error names the plugin.
  static absl::StatusOr<Catalogue> Open(const ModuleEnvironment& environment);

  std::vector<PluginOperator> List() const;
  // Fails with the preferred target's reason if none accepts `node`.
  absl::StatusOr<BoundNode> Bind(const Node& node) const;

 private:
  HostedOperators operators_;
};

}  // namespace nnmux::ops
