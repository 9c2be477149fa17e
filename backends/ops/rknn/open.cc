// Plugins that are written to Rockchip's custom-operator interface.
#include <set>

#include "absl/strings/str_split.h"
#include "backends/ops/library.h"
#include "backends/ops/rknn/node.h"
#include "backends/ops/rknn/node_tensor.h"
#include "backends/ops/rknn/stand_in.h"

namespace nnmux::ops {
namespace {

class RknnOperator final : public HostedOperator {
 public:
  RknnOperator(rknn::Plugin plugin, const RknnOptions& options)
      : plugin_(std::move(plugin)), options_(options) {}

  absl::Status Validate(const Node& node, const PluginNode& /*spec*/) const override {
    for (const Values* side : {&node.inputs, &node.outputs}) {
      for (const Value* value : *side) {
        if (value == nullptr) continue;
        NNMUX_RETURN_IF_ERROR(RknnTypeOf(value->type, options_.keeps_integers).status());
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<NodeInstance>> Instantiate(const Node& node,
                                                            const PluginNode& spec,
                                                            const OpCall& call) const override {
    return MakeRknnNode(plugin_, options_, node, spec, call);
  }

 private:
  const rknn::Plugin plugin_;
  const RknnOptions options_;
};

// Each setting lists the operators that it applies to.
absl::StatusOr<RknnOptions> OptionsFor(const std::string& op,
                                       const std::map<std::string, std::string>& settings) {
  RknnOptions options;
  for (const auto& [name, value] : settings) {
    const std::set<std::string> listed = absl::StrSplit(value, absl::ByAnyChar(", "));
    if (name == "rknn_keep_integers") {
      options.keeps_integers = listed.contains(op);
    } else if (name == "rknn_quote_strings") {
      options.quotes_strings = listed.contains(op);
    } else if (name.starts_with("rknn_")) {
      return Invalid("unknown setting ", Quoted(name),
                     ", expected rknn_keep_integers or rknn_quote_strings");
    }
  }
  return options;
}

absl::StatusOr<vendor::Library> LoadPlugin(const std::string& path,
                                           const ModuleEnvironment& environment) {
  static const auto* const kStandIn = new absl::Status(LoadRknnStandIn(RknnNodeServices()));
  NNMUX_RETURN_IF_ERROR(*kStandIn);
  absl::StatusOr<vendor::Library> library = LoadLibrary(path);
  if (library.ok()) return library;
  // It may call OpenCL without being linked with it. Others are spared the time to open a device.
  const absl::StatusOr<const Gpu*> gpu = Gpu::Get(environment);
  if (!gpu.ok()) return library;
  NNMUX_RETURN_IF_ERROR(
      vendor::Library::Open({&(*gpu)->library().path(), 1}, RTLD_GLOBAL).status());
  return LoadLibrary(path);
}

}  // namespace

absl::StatusOr<HostedOperators> OpenRknn(const PackageFolder& package,
                                         const ModuleEnvironment& environment) {
  const std::string path = EntryPath(package);
  NNMUX_ASSIGN_OR_RETURN(const Symbols exports, ReadExports(path));
  if (!exports.contains(rknn::kPluginEntry)) return absl::NotFoundError(rknn::kPluginEntry);
  NNMUX_ASSIGN_OR_RETURN(const vendor::Library library, LoadPlugin(path, environment));
  NNMUX_ASSIGN_OR_RETURN(const rknn::Plugin plugin, rknn::Plugin::Read(library, package.folder));
  NNMUX_ASSIGN_OR_RETURN(RknnOptions options, OptionsFor(plugin.name, environment.settings));

  const bool is_gpu = plugin.op.target == rknn::abi::Target::kGpu;
  PluginOperator facts{.name = plugin.name,
                       .interface = "rknn",
                       .target = is_gpu ? "gpu" : "cpu",
                       .version = Cat(plugin.op.version)};
  if (plugin.op.compute_native != nullptr) {
    facts.notes.emplace_back("it has compute_native, which is never called, as in RKNN's runtime");
  }
  if (is_gpu) {
    const absl::StatusOr<const Gpu*> gpu = Gpu::Get(environment);
    options.gpu = gpu.value_or(nullptr);
    facts.problem = std::string(gpu.status().message());
  }

  HostedOperators operators;
  HostedOperator& hosted = *operators.emplace_back(std::make_unique<RknnOperator>(plugin, options));
  hosted.facts = std::move(facts);
  hosted.takes_shared_memory = is_gpu;  // Every tensor is copied.
  return operators;
}

}  // namespace nnmux::ops
