// The module `ops` in this process. Plugins are in the folders NNMUX_EXAMPLE_PLUGINS and
// NNMUX_TEST_PLUGINS.
#pragma once

#include "backends/module.h"
#include "graph/plugin_node.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {

struct PluginCall {
  std::string op;
  Attributes attributes;
  std::vector<std::optional<Tensor>> inputs;
  InputSet constants;
  std::vector<ElementType> output_types = {ElementType::kFloat32};
  // For an operator that infers no shapes.
  std::vector<std::optional<Shape>> declared_shapes;
  std::string shape_rule;
};

// The package "test", whose entry is the library at `path`.
class OpenedPlugin {
 public:
  explicit OpenedPlugin(const std::string& path, std::map<std::string, std::string> settings = {},
                        int threads = 2);

  // The rest need this to be OK, except that Run() returns it.
  const absl::Status& status() const { return module_.status(); }
  const std::vector<PluginOperator>& operators() const { return module_->operators; }
  const Backend& backend() const { return *module_->backend; }

  // For RunGraph().
  RunOptions Options(int repeats = 1, std::vector<StepReport>* profile = nullptr) const;
  // Runs a graph of one node, named "node".
  absl::StatusOr<Tensors> Run(const PluginCall& call, int repeats = 1) const;

 private:
  ModuleEnvironment environment_;
  absl::StatusOr<OpenedModule> module_;
};

// Adds a node of the package "test" that takes `inputs` in place of the call's.
Values AddPluginNode(Graph& graph, const PluginCall& call, Values inputs,
                     const std::string& name = "node");

}  // namespace nnmux::testing
