#include "backends/neuron/neuron_backend.h"

#include <cstring>

#include "backends/cpu/exhaustion.h"
#include "backends/cpu/optimize.h"
#include "backends/neuron/runner.h"
#include "backends/neuron/support.h"
#include "backends/recent_plans.h"
#include "backends/shape_folding.h"
#include "exec/spinner.h"
#include "graph/growth.h"

namespace nnmux::neuron {
namespace {

// What a model with dynamic shapes keeps for shapes that nothing is bound to. Each plan is a
// compilation with its own copy of the weights.
constexpr size_t kMostCachedPlans = 8;
constexpr size_t kMostCachedBytes = size_t{256} << 20;

GrowthLimit LimitGrowthOf(const Graph& graph) {
  return GrowthLimit(GrowthLimit::AllowanceFor(WeightBytes(graph)));
}

using nnmux::FirstRefusal;

absl::Status FirstRefusal(const Graph& graph, const Refusals& refusals) {
  if (refusals.empty()) return absl::OkStatus();
  return WithContext(refusals.begin()->second, graph.Nodes()[refusals.begin()->first]->Label());
}

class NeuronPlan final : public Plan, public std::enable_shared_from_this<NeuronPlan> {
 public:
  // `graph` has had the neutral rewrites since its shapes became known.
  absl::Status Load(const Driver& driver, const Graph& graph) {
    NNMUX_RETURN_IF_ERROR(FirstRefusal(graph, CheckNodesFoldingShapes(graph, CheckNode)));
    NNMUX_ASSIGN_OR_RETURN(Lowered lowered, Lower(graph.Clone()));
    NNMUX_RETURN_IF_ERROR(FirstRefusal(graph, lowered.refusals));
    // Without an answer, the compiler has the last word.
    NNMUX_RETURN_IF_ERROR(
        FirstRefusal(graph, AskDriver(driver, lowered.program).value_or(Refusals())));
    graph_inputs_ = std::move(lowered.graph_inputs);
    outputs_ = std::move(lowered.outputs);
    for (const Value* input : graph.inputs()) input_shapes_.push_back(*input->shape);
    homes_.resize(lowered.program.outputs.size());
    for (size_t index = 0; index < outputs_.size(); ++index) {
      output_shapes_.emplace_back(outputs_[index].shape);
      if (outputs_[index].program_output) homes_[*outputs_[index].program_output] = index;
    }
    if (lowered.program.operations.empty()) return absl::OkStatus();
    NNMUX_ASSIGN_OR_RETURN(compilation_, Compilation::Make(driver, std::move(lowered.program)));
    runner_ = std::make_unique<Runner>(driver, *compilation_);
    return absl::OkStatus();
  }

  const std::vector<std::optional<Shape>>& output_shapes() const override { return output_shapes_; }
  size_t arena_bytes() const override { return runner_ != nullptr ? runner_->pool_bytes() : 0; }
  std::unique_ptr<Execution> NewExecution() const override;

  // The driver has a copy of them.
  size_t weight_bytes() const {
    return compilation_ != nullptr ? 2 * compilation_->program().constant_bytes() : 0;
  }

  absl::Status Run(Request& request) const {
    request.started_ns = SteadyNanoseconds();
    for (size_t index = 0; index < outputs_.size(); ++index) {
      request.outputs[index].shape = outputs_[index].shape;
    }
    NNMUX_RETURN_IF_ERROR(FitOutputs(request, [&](size_t index) { return outputs_[index].type; }));
    NNMUX_RETURN_IF_ERROR(request.ReserveWorkingMemory(arena_bytes()));
    if (runner_ != nullptr) NNMUX_RETURN_IF_ERROR(Compute(request));
    CopyOtherOutputs(request);
    if (request.profile != nullptr) Report(request);
    return absl::OkStatus();
  }

 private:
  absl::Status Compute(Request& request) const {
    const std::lock_guard lock(runner_->mutex());
    if (request.IsCancelled()) return absl::CancelledError("the run was cancelled");
    auto place = runner_->places().begin();
    // The hardware may read whatever follows an input in its buffer, but not write there.
    for (const size_t index : graph_inputs_) {
      *place++ = {const_cast<std::byte*>(request.inputs[index]), SIZE_MAX};
    }
    for (const size_t index : homes_) {
      *place++ = {request.outputs[index].data, request.outputs[index].capacity};
    }
    return runner_->Run(request);
  }

  // An operand cannot be two of a model's ports, or a constant one.
  void CopyOtherOutputs(Request& request) const {
    for (size_t index = 0; index < outputs_.size(); ++index) {
      const Lowered::Output& output = outputs_[index];
      std::byte* target = request.outputs[index].data;
      const std::byte* source = target;
      if (output.program_output) source = request.outputs[homes_[*output.program_output]].data;
      if (output.graph_input) source = request.inputs[*output.graph_input];
      if (output.constant) source = output.constant->data();
      if (source != target) std::memcpy(target, source, ByteSize(output.type, output.shape));
    }
  }

  // The driver tells nothing of its layers.
  void Report(Request& request) const {
    const size_t count = compilation_ != nullptr ? compilation_->program().operations.size() : 0;
    StepReport step{.name = Cat(count, " operations"),
                    .op = "Neuron",
                    .input_shapes = input_shapes_,
                    .tasks = 1,
                    .calls = 1,
                    .nanoseconds = SteadyNanoseconds() - request.started_ns};
    for (const Lowered::Output& output : outputs_) step.output_shapes.push_back(output.shape);
    request.profile->push_back(std::move(step));
  }

  std::vector<Shape> input_shapes_;
  std::vector<std::optional<Shape>> output_shapes_;
  std::vector<size_t> graph_inputs_;
  std::vector<Lowered::Output> outputs_;
  std::vector<size_t> homes_;  // For each of the program's outputs, the graph's that it goes to.
  // Both are null if there is nothing to compute.
  std::unique_ptr<Compilation> compilation_;
  std::unique_ptr<Runner> runner_;
};

class PlanExecution final : public Execution {
 public:
  explicit PlanExecution(std::shared_ptr<const NeuronPlan> plan) : plan_(std::move(plan)) {}

  void Start(Request& request) override {
    request.Complete(CatchingExhaustion([&] { return plan_->Run(request); }));
  }

 private:
  const std::shared_ptr<const NeuronPlan> plan_;
};

std::unique_ptr<Execution> NeuronPlan::NewExecution() const {
  return std::make_unique<PlanExecution>(shared_from_this());
}

class NeuronExecutable final : public Executable {
 public:
  explicit NeuronExecutable(const Driver& driver) : driver_(driver) {}

  // A graph whose shapes are fixed is compiled now, and only its inputs are kept.
  absl::Status Load(Graph graph) {
    const GrowthLimit limit = LimitGrowthOf(graph);
    graph.RemoveUnused();
    NNMUX_RETURN_IF_ERROR(RewriteForAnyBackend(graph));
    if (const std::optional<std::vector<Shape>> shapes = FixedInputShapes(graph)) {
      NNMUX_ASSIGN_OR_RETURN(const auto plan, AddPlan(graph, *shapes));
      weight_bytes_ = plan->weight_bytes();
      graph_ = graph.Extract({}, graph.inputs(), {});
      return absl::OkStatus();
    }
    // The graph's weights, and those of one plan.
    weight_bytes_ = 3 * WeightBytes(graph);
    graph_ = graph.Clone();
    return FirstRefusal(graph, CheckNodes(driver_, graph));
  }

  absl::StatusOr<std::shared_ptr<const Plan>> Specialize(
      std::span<const Shape> shapes) const override {
    return CatchingExhaustion([&]() -> absl::StatusOr<std::shared_ptr<const Plan>> {
      if (std::shared_ptr<const Plan> known = plans_.Find(shapes)) return known;
      const GrowthLimit limit = LimitGrowthOf(graph_);
      // With fixed shapes this refuses all but those that were found.
      NNMUX_ASSIGN_OR_RETURN(Graph graph, WithInputShapes(graph_, shapes));
      NNMUX_RETURN_IF_ERROR(RewriteForAnyBackend(graph));
      return AddPlan(graph, shapes);
    });
  }

  size_t weight_bytes() const override { return weight_bytes_; }

 private:
  absl::StatusOr<std::shared_ptr<const NeuronPlan>> AddPlan(const Graph& graph,
                                                            std::span<const Shape> shapes) const {
    auto plan = std::make_shared<NeuronPlan>();
    NNMUX_RETURN_IF_ERROR(plan->Load(driver_, graph));
    plans_.Keep(shapes, plan, plan->weight_bytes() + plan->arena_bytes(), kMostCachedBytes);
    return plan;
  }

  const Driver& driver_;
  Graph graph_;
  size_t weight_bytes_ = 0;
  mutable RecentPlans plans_{kMostCachedPlans};
};

class NeuronBackend final : public Backend {
 public:
  explicit NeuronBackend(std::unique_ptr<Driver> driver) : driver_(std::move(driver)) {}

  std::string_view name() const override { return "neuron"; }

  absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const override {
    return CatchingExhaustion([&]() -> absl::StatusOr<std::vector<absl::Status>> {
      const GrowthLimit limit = LimitGrowthOf(graph);
      return CheckNodes(*driver_, graph);
    });
  }

  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const override {
    auto executable = std::make_shared<NeuronExecutable>(*driver_);
    NNMUX_RETURN_IF_ERROR(CatchingExhaustion([&] { return executable->Load(std::move(graph)); }));
    return executable;
  }

  // The adapter cannot stop a run.
  void Review() const override {}

 private:
  const std::unique_ptr<const Driver> driver_;
};

}  // namespace

absl::StatusOr<OpenedModule> OpenBackend(const ModuleEnvironment& environment) {
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Driver> driver, Driver::Open(environment));
  DeviceInfo info = driver->info;
  return OpenedModule{std::make_unique<NeuronBackend>(std::move(driver)), std::move(info)};
}

}  // namespace nnmux::neuron
