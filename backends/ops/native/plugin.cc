// Opens plugins that are written to nnmux/op.h.
#include <algorithm>
#include <set>

#include "backends/ops/library.h"
#include "backends/ops/native/opencl_instance.h"
#include "backends/ops/parallel_for.h"

namespace nnmux::ops {
namespace {

constexpr char kEntry[] = "nnmux_get_op_plugin";
// The structs' sizes in the interface's first release.
constexpr size_t kLeastPluginSize = 32;
constexpr size_t kLeastOperatorSize = 104;
static_assert(offsetof(nnmux_op_plugin, operator_count) + sizeof(size_t) == kLeastPluginSize);
static_assert(offsetof(nnmux_op, opencl_options) + sizeof(char*) == kLeastOperatorSize);
static_assert(offsetof(nnmux_op, validate) == 32 && offsetof(nnmux_op, compute) == 64);
static_assert(sizeof(nnmux_op) == kLeastOperatorSize && sizeof(nnmux_op_plugin) == kLeastPluginSize,
              "an older plugin's structs lack the new fields: read them from zero-filled copies");
// Of operators in a plugin, and of an operator's outputs. A larger count is garbage.
constexpr size_t kMostItems = 4096;

class NativeOperator final : public HostedOperator {
 public:
  // `gpu` is null for the CPU target.
  NativeOperator(const nnmux_op& op, const Gpu* gpu, int threads)
      : op_(op), gpu_(gpu), threads_(std::clamp(threads, 1, kMostThreads)) {
    takes_shared_memory = gpu != nullptr || (op.flags & NNMUX_OP_ZERO_COPY) != 0;
  }

  absl::Status Validate(const Node& node, const PluginNode& spec) const override {
    return MakeNode(node, spec)->Call("validate", op_.validate);
  }

  absl::Status InferShapes(const PluginNode& spec, OpCall& call) const override {
    if (op_.infer_shapes == nullptr) return HostedOperator::InferShapes(spec, call);
    const std::unique_ptr<NativeNode> node = MakeNode(*call.node, spec);
    nnmux_op_tensor* const outputs = node->outputs;
    node->SetInputShapes(call);
    NNMUX_RETURN_IF_ERROR(node->Call("infer_shapes", op_.infer_shapes));
    for (size_t index = 0; index < call.outputs.size(); ++index) {
      const nnmux_shape& shape = outputs[index].shape;
      if (shape.rank < 0 || shape.rank > kMaxRank) {
        return Invalid("infer_shapes: output ", index, " has rank ", shape.rank, ", expected 0 to ",
                       kMaxRank);
      }
      call.outputs[index].shape.assign(shape.dims, shape.dims + shape.rank);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<NodeInstance>> Instantiate(const Node& node,
                                                            const PluginNode& spec,
                                                            const OpCall& call) const override {
    std::unique_ptr<NativeInstance> instance =
        gpu_ != nullptr ? std::make_unique<OpenClInstance>(op_, MakeNode(node, spec), *gpu_)
                        : std::make_unique<NativeInstance>(op_, MakeNode(node, spec));
    NNMUX_RETURN_IF_ERROR(instance->SetUp(call));
    return instance;
  }

 private:
  std::unique_ptr<NativeNode> MakeNode(const Node& node, const PluginNode& spec) const {
    return std::make_unique<NativeNode>(node, spec, gpu_ != nullptr, threads_);
  }

  const nnmux_op& op_;
  const Gpu* const gpu_;
  const int threads_;
};

// A newer plugin runs as long as it leaves alone the fields that this build does not know.
template <typename Struct>
absl::Status CheckSize(const Struct& given, size_t least) {
  constexpr size_t kLargest = 4096;
  if (given.struct_size < least || given.struct_size > kLargest) {
    return Invalid("struct_size is ", given.struct_size, ", expected ", sizeof given);
  }
  const auto* const bytes = reinterpret_cast<const char*>(&given);
  for (size_t offset = sizeof given; offset < given.struct_size; ++offset) {
    if (bytes[offset] != 0) return Unsupported("it sets a field that needs a newer nnmux");
  }
  return absl::OkStatus();
}

absl::StatusOr<PluginOperator> FactsOf(const nnmux_op* op) {
  if (op == nullptr) return Invalid("it is null");
  NNMUX_RETURN_IF_ERROR(CheckSize(*op, kLeastOperatorSize));
  if (op->name == nullptr || *op->name == '\0') return Invalid("it has no name");
  if ((op->flags & ~uint32_t{NNMUX_OP_ZERO_COPY}) != 0) {
    return Unsupported("flags is ", op->flags, ", which needs a newer nnmux");
  }
  if (op->compute == nullptr && op->opencl_source == nullptr) {
    return Invalid(Quoted(op->name), " has neither compute nor opencl_source");
  }
  if (op->opencl_source != nullptr && op->opencl_kernel == nullptr) {
    return Invalid(Quoted(op->name), " has opencl_source, but no opencl_kernel");
  }
  if (op->output_type_count > (op->output_types != nullptr ? kMostItems : 0)) {
    return Invalid("output_type_count is ", op->output_type_count, ", more than output_types has");
  }
  PluginOperator facts{
      .name = op->name, .interface = "native", .infers_shapes = op->infer_shapes != nullptr};
  for (const nnmux_type number : std::span(op->output_types, op->output_type_count)) {
    const ElementType type = ElementTypeFromNumber(number).value_or(ElementType::kUndefined);
    if (number != NNMUX_ANY_TYPE && SizeOf(type) == 0) {
      return Invalid("output_types has ", number, ", which is no type of a tensor");
    }
    facts.output_types.push_back(type);
  }
  return facts;
}

void AddTargets(const nnmux_op& op, const PluginOperator& facts,
                const ModuleEnvironment& environment, HostedOperators& all) {
  const auto add = [&](const char* target, const Gpu* gpu) -> PluginOperator& {
    all.push_back(std::make_unique<NativeOperator>(op, gpu, environment.threads));
    all.back()->facts = facts;
    all.back()->facts.target = target;
    return all.back()->facts;
  };
  if (op.compute != nullptr) add("cpu", nullptr);
  if (op.opencl_source == nullptr) return;
  const absl::StatusOr<const Gpu*> gpu = Gpu::Get(environment);
  PluginOperator& added = add("gpu", gpu.value_or(nullptr));
  if (!gpu.ok()) {
    added.problem = std::string(gpu.status().message());
    return;
  }
  const DeviceInfo& device = (*gpu)->device().info;
  added.notes.push_back(Cat("runs on ", device.name));
  if (op.compute != nullptr && device.kind == DeviceKind::kGpu) {
    std::swap(all.end()[-1], all.end()[-2]);
  }
}

}  // namespace

absl::StatusOr<HostedOperators> OpenNative(const PackageFolder& package,
                                           const ModuleEnvironment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const Symbols exports, ReadExports(EntryPath(package)));
  if (!exports.contains(kEntry)) return absl::NotFoundError(kEntry);
  NNMUX_ASSIGN_OR_RETURN(vendor::Library library, LoadLibrary(EntryPath(package)));
  decltype(&nnmux_get_op_plugin) get = nullptr;
  library.Require(kEntry, get);
  NNMUX_RETURN_IF_ERROR(library.Finish());

  const nnmux_op_plugin* const plugin = get();
  if (plugin == nullptr) return Invalid(kEntry, " returned null");
  if (plugin->api_version != NNMUX_OP_API_VERSION) {
    return Unsupported("api_version is ", plugin->api_version, ", expected ", NNMUX_OP_API_VERSION);
  }
  NNMUX_RETURN_IF_ERROR(CheckSize(*plugin, kLeastPluginSize));
  if (plugin->operator_count > (plugin->operators != nullptr ? kMostItems : 0)) {
    return Invalid("operator_count is ", plugin->operator_count, ", more than operators has");
  }
  HostedOperators all;
  std::set<std::string> names;
  for (size_t index = 0; index < plugin->operator_count; ++index) {
    absl::StatusOr<PluginOperator> facts = FactsOf(plugin->operators[index]);
    NNMUX_RETURN_IF_ERROR(WithContext(facts.status(), Cat("operator ", index)));
    if (!names.insert(facts->name).second) {
      return Invalid("it has two operators named ", Quoted(facts->name));
    }
    if (plugin->version != nullptr) facts->version = plugin->version;
    AddTargets(*plugin->operators[index], *facts, environment, all);
  }
  return all;
}

}  // namespace nnmux::ops
