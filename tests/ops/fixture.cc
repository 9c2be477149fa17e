#include "tests/ops/fixture.h"

#include <filesystem>

#include "backends/ops/ops_backend.h"

namespace nnmux::testing {

OpenedPlugin::OpenedPlugin(const std::string& path, std::map<std::string, std::string> settings,
                           int threads)
    : environment_{.settings = std::move(settings),
                   .threads = threads,
                   .packages = {{"test", std::filesystem::path(path).parent_path(),
                                 std::filesystem::path(path).filename()}}},
      module_(ops::OpenBackend(environment_)) {}

RunOptions OpenedPlugin::Options(int repeats, std::vector<StepReport>* profile) const {
  return {.profile = profile,
          .repeats = repeats,
          .compile = [this](Graph graph, const Backend& /*cpu*/) {
            return backend().Compile(std::move(graph));
          }};
}

absl::StatusOr<Tensors> OpenedPlugin::Run(const PluginCall& call, int repeats) const {
  NNMUX_RETURN_IF_ERROR(status());
  Graph graph;
  Values values(call.inputs.size());
  Tensors fed;
  for (size_t index = 0; index < values.size(); ++index) {
    const std::optional<Tensor>& input = call.inputs[index];
    if (!input) continue;
    if (call.constants.Has(index)) {
      values[index] = graph.AddConstant(*input);
    } else {
      values[index] = graph.AddInput("", input->type());
      fed.push_back(*input);
    }
  }
  for (Value* output : AddPluginNode(graph, call, values)) graph.AddOutput(output);
  return RunGraph(std::move(graph), fed, Options(repeats));
}

Values AddPluginNode(Graph& graph, const PluginCall& call, Values inputs, const std::string& name) {
  const PluginNode spec{.package = "test",
                        .op = call.op,
                        .attributes = call.attributes,
                        .declared_shapes = call.declared_shapes,
                        .shape_rule = call.shape_rule};
  Values outputs;
  outputs.reserve(call.output_types.size());
  for (const ElementType type : call.output_types) outputs.push_back(graph.AddValue(type));
  graph.Insert(spec.ToSpec(name), std::move(inputs), outputs);
  return outputs;
}

}  // namespace nnmux::testing
