#include "backends/opencl/opencl_backend.h"

#include <algorithm>

#include "backends/cpu/exhaustion.h"
#include "backends/cpu/optimize.h"
#include "backends/opencl/make_schedule.h"
#include "backends/opencl/rewrite.h"
#include "backends/opencl/runner.h"
#include "backends/opencl/workspace_pool.h"
#include "backends/recent_plans.h"
#include "backends/shape_folding.h"
#include "graph/growth.h"
#include "kernels/opencl/nodes.h"

namespace nnmux::opencl {
namespace {

// What a model with dynamic shapes keeps for shapes that nothing is bound to: so many plans, with
// so much memory besides the weights that they share. The latest always stays.
constexpr size_t kMostCachedPlans = 32;
constexpr size_t kMostCachedBytes = size_t{64} << 20;
// Enough for a dozen vision models to take turns with no allocation.
constexpr size_t kMostIdleArenaBytes = size_t{256} << 20;

// What all models share.
struct Context {
  Context(Settings given, Device opened, CompileCache* cache)
      : settings(std::move(given)),
        device(std::move(opened)),
        programs(device, cache),
        tuner(device, programs, settings, cache),
        workspaces(device, kMostIdleArenaBytes) {}

  const Settings settings;
  const Device device;
  Programs programs;
  Tuner tuner;
  WorkspacePool workspaces;
};

struct OpenclPlan final : Plan, std::enable_shared_from_this<OpenclPlan> {
  const std::vector<std::optional<Shape>>& output_shapes() const override {
    return schedule.output_shapes;
  }
  size_t arena_bytes() const override { return schedule.arena_bytes(); }
  std::unique_ptr<Execution> NewExecution() const override;

  const Context* context = nullptr;
  std::shared_ptr<WorkspacePool::Share> workspaces;
  Schedule schedule;
  size_t own_bytes = 0;
};

class OpenclExecution final : public Execution {
 public:
  explicit OpenclExecution(std::shared_ptr<const OpenclPlan> plan)
      : plan_(std::move(plan)),
        runner_(plan_->context->device, plan_->context->settings, plan_->schedule) {}

  void Start(Request& request) override {
    request.Complete(CatchingExhaustion([&] {
      if (workspace_ == nullptr) workspace_ = plan_->workspaces->Borrow();
      absl::Status status = runner_.Run(request, *workspace_);
      if (request.priority != Priority::kRealtime) plan_->workspaces->Return(std::move(workspace_));
      return status;
    }));
  }

 private:
  const std::shared_ptr<const OpenclPlan> plan_;
  std::unique_ptr<Workspace> workspace_;
  Runner runner_;
};

std::unique_ptr<Execution> OpenclPlan::NewExecution() const {
  return std::make_unique<OpenclExecution>(shared_from_this());
}

class OpenclExecutable final : public Executable {
 public:
  explicit OpenclExecutable(Context& context)
      : context_(context),
        workspaces_(std::make_shared<WorkspacePool::Share>(context.workspaces)),
        store_(std::make_unique<WeightStore>(context.device)),
        tuning_nanoseconds_left_(context.tuner.budget_nanoseconds()) {}

  // A graph whose shapes are fixed is planned now, and its weights then live only on the device.
  absl::Status Load(Graph graph) {
    const GrowthLimit limit(GrowthLimit::AllowanceFor(WeightBytes(graph)));
    NNMUX_RETURN_IF_ERROR(Rewrite(graph));
    if (const std::optional<std::vector<Shape>> shapes = FixedInputShapes(graph)) {
      NNMUX_ASSIGN_OR_RETURN(const auto plan, MakePlan(graph));
      Keep(*shapes, plan);
      weight_bytes_ = store_->bytes();
      store_.reset();
      graph_ = graph.Extract({}, graph.inputs(), {});
    } else {
      weight_bytes_ = 2 * WeightBytes(graph);
      graph_ = graph.Clone();
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<const Plan>> Specialize(
      std::span<const Shape> shapes) const override {
    return CatchingExhaustion([&]() -> absl::StatusOr<std::shared_ptr<const Plan>> {
      if (std::shared_ptr<const Plan> known = plans_.Find(shapes)) return known;
      const GrowthLimit limit(GrowthLimit::AllowanceFor(weight_bytes_));
      // With fixed shapes this refuses all but those that were found.
      NNMUX_ASSIGN_OR_RETURN(Graph graph, WithInputShapes(graph_, shapes));
      NNMUX_RETURN_IF_ERROR(Rewrite(graph));
      absl::StatusOr<std::shared_ptr<const OpenclPlan>> plan = MakePlan(graph);
      if (plan.ok()) Keep(shapes, *plan);
      store_->Trim();
      return plan;
    });
  }

  size_t weight_bytes() const override { return weight_bytes_; }

 private:
  absl::StatusOr<std::shared_ptr<const OpenclPlan>> MakePlan(const Graph& graph) const {
    auto plan = std::make_shared<OpenclPlan>();
    plan->context = &context_;
    plan->workspaces = workspaces_;
    NNMUX_ASSIGN_OR_RETURN(plan->schedule, MakeSchedule(graph, context_.device, *store_,
                                                        context_.tuner, tuning_nanoseconds_left_));
    plan->own_bytes = std::max<int64_t>(GrowthLimit::grown(), 0);
    return plan;
  }

  void Keep(std::span<const Shape> shapes, const std::shared_ptr<const OpenclPlan>& plan) const {
    // The plan that first put the weights on the device has counted them as its own.
    plans_.Keep(shapes, plan, plan->own_bytes, kMostCachedBytes + weight_bytes_);
  }

  Context& context_;
  const std::shared_ptr<WorkspacePool::Share> workspaces_;
  Graph graph_;                         // Only its inputs, if their shapes are fixed.
  std::unique_ptr<WeightStore> store_;  // And then null.
  size_t weight_bytes_ = 0;
  mutable std::atomic<int64_t> tuning_nanoseconds_left_;
  mutable RecentPlans plans_{kMostCachedPlans};
};

absl::Status CheckGraph(const Graph& graph) {
  NNMUX_RETURN_IF_ERROR(FirstRefusal(graph, CheckNodesFoldingShapes(graph, CheckNode)));
  for (const Value* output : graph.outputs()) {
    if (output->type == ElementType::kFloat32) continue;
    return Unsupported("output ", Quoted(output->name), " is ", Name(output->type),
                       ", expected float32");
  }
  return absl::OkStatus();
}

class OpenclBackend final : public Backend {
 public:
  OpenclBackend(Settings settings, Device device, CompileCache* cache)
      : context_(std::move(settings), std::move(device), cache) {}

  std::string_view name() const override { return "opencl"; }

  absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const override {
    return CheckNodesFoldingShapes(graph, CheckNode);
  }

  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const override {
    auto executable = std::make_shared<OpenclExecutable>(context_);
    NNMUX_RETURN_IF_ERROR(CatchingExhaustion([&] {
      graph.RemoveUnused();
      // A graph as imported may compute its control inputs from constants.
      if (!CheckGraph(graph).ok()) {
        NNMUX_RETURN_IF_ERROR(RewriteForAnyBackend(graph));
        NNMUX_RETURN_IF_ERROR(CheckGraph(graph));
      }
      return executable->Load(std::move(graph));
    }));
    return executable;
  }

  // Runs look for cancellation after each slice.
  void Review() const override {}

 private:
  mutable Context context_;
};

}  // namespace

absl::StatusOr<OpenedModule> OpenBackend(const ModuleEnvironment& environment) {
  NNMUX_ASSIGN_OR_RETURN(Settings settings, Settings::Parse(environment.settings));
  NNMUX_ASSIGN_OR_RETURN(Device device, Device::Open(settings, environment.allow_fp16));
  DeviceInfo info = device.info;
  return OpenedModule{
      std::make_unique<OpenclBackend>(std::move(settings), std::move(device), environment.cache),
      std::move(info)};
}

}  // namespace nnmux::opencl
