// The ONNX Runtime backend. docs/onnxruntime.md describes it.
#include "backends/module.h"

#include "backends/onnxruntime/session.h"

namespace nnmux::onnxruntime {
namespace {

class OnnxRuntimeBackend final : public Backend {
 public:
  explicit OnnxRuntimeBackend(std::unique_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}

  std::string_view name() const override { return "onnxruntime"; }

  // The library has no list of its kernels to ask, so each kind of node is tried alone.
  absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const override {
    const int opset = OpsetFor(graph, runtime_->newest_opset());
    std::map<std::string, absl::Status> tried;
    const auto check = [&](const Node& node) -> absl::Status {
      NNMUX_ASSIGN_OR_RETURN(const OnnxFile sample, SampleOf(node, opset));
      const auto [entry, is_new] =
          tried.try_emplace({sample.bytes.data<char>(), sample.bytes.byte_size()});
      if (is_new) entry->second = runtime_->Check(sample);
      return entry->second;
    };
    std::vector<absl::Status> verdicts;
    for (const Node* node = graph.first(); node != nullptr; node = node->next) {
      verdicts.push_back(check(*node));
    }
    return verdicts;
  }

  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const override {
    return onnxruntime::Compile(graph, *runtime_, runs_);
  }

  void Review() const override { runs_.StopCancelled(); }

 private:
  const std::unique_ptr<Runtime> runtime_;
  mutable ActiveRuns runs_;
};

absl::StatusOr<OpenedModule> Open(const ModuleEnvironment& environment) {
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Runtime> runtime, Runtime::Open(environment));
  DeviceInfo device = runtime->device();
  return OpenedModule{std::make_unique<OnnxRuntimeBackend>(std::move(runtime)), std::move(device)};
}

}  // namespace
}  // namespace nnmux::onnxruntime

nnmux::OpenModuleFunction* const kNnmuxOpenModule = nnmux::onnxruntime::Open;
