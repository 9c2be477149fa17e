#include "kernels/registry.h"

#include <algorithm>

#include "graph/growth.h"
#include "graph/ops/random.h"
#include "kernels/frames/frame.h"

namespace nnmux {
namespace {

class StatelessKernel final : public Kernel {
 public:
  explicit StatelessKernel(const Creator& creator) : resize_(creator.resize) {}
  absl::StatusOr<Work> Resize(const Node& node, const Environment& environment) const override {
    return resize_(node, environment);
  }

 private:
  decltype(Creator::resize) resize_;
};

struct FirstFailure final : FailureSink {
  void Fail(absl::Status failure) override { status.Update(std::move(failure)); }
  absl::Status status;
};

absl::Status Takes(const Creator& creator, const Node& node) {
  if (node.version < creator.oldest_version || node.version > creator.newest_version) {
    return Unsupported("version ", node.version, " is not supported");
  }
  const ElementType type = node.input(0) != nullptr ? node.inputs[0]->type : node.output()->type;
  if (!creator.types.empty() &&
      std::find(creator.types.begin(), creator.types.end(), type) == creator.types.end()) {
    return Unsupported(Name(type), " is not supported for this operator");
  }
  return creator.check != nullptr ? creator.check(node) : absl::OkStatus();
}

// Long or large work is left to runs, which can be preempted and cancelled, and whose memory is
// charged to a client.
absl::Status AdmitAtLoad(const Work& work) {
  constexpr size_t kNanosecondsPerTask = 50'000;
  constexpr size_t kLongest = 1'000'000'000;
  constexpr size_t kAlwaysSpare = size_t{64} << 10;
  size_t nanoseconds = 0;
  // A step's first task may be as short as shape arithmetic, which is always done.
  for (const Step& step : work.steps) {
    nanoseconds += std::max<int64_t>(step.tasks - 1, 0) * kNanosecondsPerTask;
  }
  const size_t bytes = work.scratch_bytes + work.local_bytes;
  if (nanoseconds > kLongest || (nanoseconds > 0 && !GrowthLimit::HasSpareTime(nanoseconds)) ||
      (bytes > kAlwaysSpare && !GrowthLimit::HasSpare(bytes))) {
    return Unsupported("it takes too much time or memory to compute at load");
  }
  GrowthLimit::Spend(nanoseconds + bytes);
  return absl::OkStatus();
}

absl::Status Compute(const Work& work, const Node& node, std::vector<Tensor>& results) {
  NNMUX_ASSIGN_OR_RETURN(const AlignedBytes scratch, AlignedBytes::Allocate(work.scratch_bytes));
  NNMUX_ASSIGN_OR_RETURN(const AlignedBytes local, AlignedBytes::Allocate(work.local_bytes));
  std::vector<const void*> inputs(InputSlots(node));
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (const Tensor* constant = node.constant(index)) inputs[index] = constant->data();
  }
  std::vector<void*> outputs(results.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    outputs[index] = results[index].mutable_data();
  }
  FirstFailure failure;
  Task task{0, inputs.data(), outputs.data(), scratch.data(), local.data(), &failure};
  for (const Step& step : work.steps) {
    for (task.index = 0; task.index < step.tasks && failure.status.ok(); ++task.index) {
      step.run(task);
    }
  }
  return failure.status;
}

}  // namespace

const Registry& Registry::Builtin() {
  static const Registry* const kBuiltin = [] {
    auto* registry = new Registry;
    AddDenseKernels(*registry);
    AddMathKernels(*registry);
    AddMovementKernels(*registry);
    AddPortKernels(*registry);
    AddQuantizedKernels(*registry);
    AddRecurrentKernels(*registry);
    AddSpatialKernels(*registry);
    return registry;
  }();
  return *kBuiltin;
}

void Registry::Add(Creator creator) { creators_[creator.op].push_back(std::move(creator)); }

absl::StatusOr<const Creator*> Registry::Find(const Node& node) const {
  const auto found = creators_.find(node.op);
  if (found == creators_.end()) return Unsupported(node.Label(), ": the operator is not supported");
  absl::Status reason;
  for (const Creator& creator : found->second) {
    reason = Takes(creator, node);
    if (reason.ok()) return &creator;
  }
  return WithContext(reason, node.Label());
}

absl::StatusOr<std::shared_ptr<const Kernel>> Registry::Prepare(const Node& node) const {
  if (node.state != nullptr) return std::static_pointer_cast<const Kernel>(node.state);
  NNMUX_ASSIGN_OR_RETURN(const Creator* creator, Find(node));
  if (creator->prepare == nullptr) return std::make_shared<const StatelessKernel>(*creator);
  absl::StatusOr<std::shared_ptr<const Kernel>> kernel = creator->prepare(node);
  if (!kernel.ok()) return WithContext(kernel.status(), node.Label());
  return kernel;
}

absl::StatusOr<std::vector<Tensor>> Registry::Evaluate(const Node& node) const {
  if (node.op == kRandom) return Unsupported("random numbers are drawn in each run");
  NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<const Kernel> kernel, Prepare(node));
  Work work;
  if (!HasOnlyEmptyOutputs(node)) {
    absl::StatusOr<Work> resized = kernel->Resize(node, Environment{});
    if (!resized.ok()) return WithContext(resized.status(), node.Label());
    work = *std::move(resized);
  }
  NNMUX_RETURN_IF_ERROR(AdmitAtLoad(work));
  std::vector<Tensor> results;
  for (const Value* output : node.outputs) {
    NNMUX_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(output->type, *output->shape));
    results.push_back(std::move(result));
  }
  if (absl::Status status = Compute(work, node, results); !status.ok()) {
    return WithContext(status, node.Label());
  }
  return results;
}

bool HasOnlyEmptyOutputs(const Node& node) {
  return std::all_of(node.outputs.begin(), node.outputs.end(),
                     [](const Value* output) { return output->count() == 0; });
}

size_t InputSlots(const Node& node) {
  const Operator* op = node.definition;
  if (op == nullptr || op->inputs.most == Operator::Arity::kMany) return node.inputs.size();
  return std::max<size_t>(node.inputs.size(), op->inputs.most);
}

}  // namespace nnmux
