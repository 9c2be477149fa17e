// Rockchip's NPUs: the device `rknn`.
#include "backends/rknn/model.h"
#include "backends/rknn/model_facts.h"

namespace nnmux::rknn {
namespace {

absl::StatusOr<OpaqueModel> ModelOf(const Graph& graph) {
  NNMUX_ASSIGN_OR_RETURN(OpaqueModel model, OpaqueModel::Of(graph, "rknn"));
  if (model.files.size() == 1) return model;
  return Invalid("the model has ", model.files.size(), " files; expected one");
}

class RknnBackend final : public Backend {
 public:
  explicit RknnBackend(Runtime runtime) : runtime_(std::move(runtime)) {}

  std::string_view name() const override { return "rknn"; }

  absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const override {
    NNMUX_RETURN_IF_ERROR(ModelOf(graph).status());
    return Backend::Supports(graph);
  }

  absl::StatusOr<OpaqueFacts> Describe(const Graph& opaque) const override {
    NNMUX_ASSIGN_OR_RETURN(const OpaqueModel model, ModelOf(opaque));
    const Tensor& file = model.files[0].bytes;
    Context context(runtime_);
    NNMUX_RETURN_IF_ERROR(context.Open({file.data(), file.byte_size()}));
    NNMUX_ASSIGN_OR_RETURN(const ModelFacts facts, ModelFacts::Query(context, model));
    return facts.ToPorts();
  }

  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const override {
    NNMUX_ASSIGN_OR_RETURN(const OpaqueModel model, ModelOf(graph));
    return CompileModel(runtime_, model);
  }

  // The runtime cannot stop a job.
  void Review() const override {}

 private:
  const Runtime runtime_;
};

absl::StatusOr<OpenedModule> Open(const ModuleEnvironment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const Runtime runtime, Runtime::Open(environment));
  return OpenedModule{std::make_unique<RknnBackend>(runtime), runtime.device};
}

}  // namespace
}  // namespace nnmux::rknn

nnmux::OpenModuleFunction* const kNnmuxOpenModule = nnmux::rknn::Open;
