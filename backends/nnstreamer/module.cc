// The backend that hosts NNStreamer's sub-plugins. docs/nnstreamer.md describes it.
#include "backends/module.h"

#include "backends/nnstreamer/plan.h"

namespace nnmux::nnstreamer {
namespace {

constexpr char kName[] = "nnstreamer";

class FilterExecutable final : public Executable {
 public:
  explicit FilterExecutable(std::shared_ptr<Filter> filter) : filter_(std::move(filter)) {}

  absl::StatusOr<std::shared_ptr<const Plan>> Specialize(
      std::span<const Shape> input_shapes) const override {
    return MakePlan(filter_, input_shapes);
  }
  size_t weight_bytes() const override { return filter_->file_bytes(); }
  absl::StatusOr<Properties> Manage(const Properties& changes) const override {
    return filter_->Manage(changes);
  }

 private:
  const std::shared_ptr<Filter> filter_;
};

// The graph has the ports that an earlier instance stated. Runs check the shapes.
absl::Status CheckPorts(const std::vector<Port>& ports, const Values& values) {
  const auto agrees = [](const Port& port, const Value* value) { return port.type == value->type; };
  if (std::ranges::equal(ports, values, agrees)) return absl::OkStatus();
  return absl::FailedPreconditionError("the sub-plugin now states other tensors than it first did");
}

class NnstreamerBackend final : public Backend {
 public:
  explicit NnstreamerBackend(std::unique_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}

  std::string_view name() const override { return kName; }

  absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const override {
    NNMUX_RETURN_IF_ERROR(OpaqueModel::Of(graph, kName).status());
    return Backend::Supports(graph);
  }

  absl::StatusOr<OpaqueFacts> Describe(const Graph& opaque) const override {
    NNMUX_ASSIGN_OR_RETURN(const std::unique_ptr<Filter> filter, OpenFilter(opaque));
    OpaqueFacts facts = filter->ports();
    facts.metadata = {{"framework", filter->framework_name()},
                      {"inputformat", kFormatNames[filter->input_format()]},
                      {"outputformat", kFormatNames[filter->output_format()]}};
    return facts;
  }

  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const override {
    NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Filter> filter, OpenFilter(graph));
    NNMUX_RETURN_IF_ERROR(CheckPorts(filter->ports().inputs, graph.inputs()));
    NNMUX_RETURN_IF_ERROR(CheckPorts(filter->ports().outputs, graph.outputs()));
    return std::make_shared<FilterExecutable>(std::move(filter));
  }

  // A sub-plugin cannot be interrupted.
  void Review() const override {}

 private:
  absl::StatusOr<std::unique_ptr<Filter>> OpenFilter(const Graph& graph) const {
    NNMUX_ASSIGN_OR_RETURN(const OpaqueModel model, OpaqueModel::Of(graph, kName));
    return Filter::Open(*runtime_, model);
  }

  const std::unique_ptr<Runtime> runtime_;
};

absl::StatusOr<OpenedModule> Open(const ModuleEnvironment& environment) {
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Runtime> runtime, Runtime::Open(environment));
  DeviceInfo device = runtime->device();
  return OpenedModule{std::make_unique<NnstreamerBackend>(std::move(runtime)), std::move(device)};
}

}  // namespace
}  // namespace nnmux::nnstreamer

nnmux::OpenModuleFunction* const kNnmuxOpenModule = nnmux::nnstreamer::Open;
