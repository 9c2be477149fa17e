#include "backends/cpu/cpu_backend.h"

#include <hwy/highway.h>

#include <mutex>

#include "backends/cpu/exhaustion.h"
#include "backends/cpu/optimize.h"
#include "backends/cpu/runner.h"
#include "exec/inheriting_mutex.h"
#include "graph/rewrite/share_repeats.h"

namespace nnmux {
namespace {

// An idle runner with more than this goes when a binding does, in case it grew for that binding.
constexpr size_t kMostOrphanedBytes = size_t{32} << 20;

// What the plans of one model share.
class CpuExecutable final : public Executable, public std::enable_shared_from_this<CpuExecutable> {
 public:
  CpuExecutable(Pool& pool, OffloadPlanning offload, Graph optimized)
      : pool_(pool),
        offload_(std::move(offload)),
        program_(std::make_shared<Graph>(std::move(optimized)), {}, ResultsGo::kToOutputs),
        stages_(Environment{pool.threads()}) {}

  absl::StatusOr<std::shared_ptr<const Plan>> Specialize(
      std::span<const Shape> shapes) const override;
  size_t weight_bytes() const override { return program_.weight_bytes; }

  // Only started requests hold runners, so a model has few, however many clients it has. The last
  // one used comes first, while its arena may still be in the cache.
  std::unique_ptr<Runner> BorrowRunner() const {
    const std::lock_guard lock(mutex_);
    if (idle_runners_.empty()) return std::make_unique<Runner>(stages_);
    std::unique_ptr<Runner> runner = std::move(idle_runners_.back());
    idle_runners_.pop_back();
    return runner;
  }

  void ReturnRunner(std::unique_ptr<Runner> runner) const {
    const std::lock_guard lock(mutex_);
    idle_runners_.push_back(std::move(runner));
  }

  void DropLargeRunners() const {
    std::vector<std::unique_ptr<Runner>> dropped;  // Unmapped after the lock is released.
    const std::lock_guard lock(mutex_);
    for (std::unique_ptr<Runner>& runner : idle_runners_) {
      if (runner->reserved_bytes() > kMostOrphanedBytes) dropped.push_back(std::move(runner));
    }
    std::erase(idle_runners_, nullptr);
  }

  Pool& pool() const { return pool_; }
  const OffloadPlanning& offload() const { return offload_; }

 private:
  Pool& pool_;
  const OffloadPlanning offload_;
  const Program program_;
  mutable StageCache stages_;
  mutable InheritingMutex mutex_;
  mutable std::vector<std::unique_ptr<Runner>> idle_runners_;
};

struct CpuPlan final : Plan, std::enable_shared_from_this<CpuPlan> {
  ~CpuPlan() override { executable->DropLargeRunners(); }

  const std::vector<std::optional<Shape>>& output_shapes() const override {
    return stage->output_shapes;
  }
  size_t arena_bytes() const override { return stage->schedule.arena_bytes; }
  std::unique_ptr<Execution> NewExecution() const override;

  std::shared_ptr<const CpuExecutable> executable;
  std::vector<Shape> input_shapes;
  std::vector<TensorView> inputs;  // Of `input_shapes`, without data.
  std::shared_ptr<const Stage> stage;
};

class CpuExecution final : public Execution, private Job {
 public:
  explicit CpuExecution(std::shared_ptr<const CpuPlan> plan) : plan_(std::move(plan)) {}
  ~CpuExecution() override {
    if (runner_ != nullptr) plan_->executable->ReturnRunner(std::move(runner_));
  }

  void Start(Request& request) override {
    request_ = &request;
    priority = request.priority;
    owner = request.owner;
    plan_->executable->pool().Submit(*this);
  }

 private:
  Next Advance() override {
    Next next;
    Guarded([&] {
      if (runner_ == nullptr) runner_ = plan_->executable->BorrowRunner();
      if (!runner_->is_running()) runner_->Begin(plan_->stage, plan_->inputs, *request_);
      next = runner_->Advance();
      if (runner_->needs_planning() && (IsRealtime() || !plan_->executable->offload())) {
        runner_->Plan();
        next = Runner::Pause();
      }
    });
    return next;
  }

  void Finish(absl::Status status) override {
    status.Update(std::exchange(status_, absl::OkStatus()));
    if (runner_ != nullptr && runner_->is_running()) {
      if (status.ok() && runner_->needs_planning()) return PlanElsewhere();
      status.Update(runner_->End());
      if (!IsRealtime()) plan_->executable->ReturnRunner(std::move(runner_));
    }
    request_->Complete(std::move(status));
  }

  void PlanElsewhere() {
    plan_->executable->offload()(*request_, [this] {
      Guarded([&] { runner_->Plan(); });
      plan_->executable->pool().Submit(*this);
    });
  }

  // Does nothing once memory has run out.
  template <typename Body>
  void Guarded(Body body) {
    if (!status_.ok()) return;
    status_ = CatchingExhaustion([&] {
      body();
      return absl::OkStatus();
    });
  }

  bool IsRealtime() const { return priority == Priority::kRealtime; }

  const std::shared_ptr<const CpuPlan> plan_;
  Request* request_ = nullptr;
  std::unique_ptr<Runner> runner_;
  absl::Status status_;
};

std::unique_ptr<Execution> CpuPlan::NewExecution() const {
  return std::make_unique<CpuExecution>(shared_from_this());
}

absl::StatusOr<std::shared_ptr<const Plan>> CpuExecutable::Specialize(
    std::span<const Shape> shapes) const {
  const Values& inputs = program_.graph->inputs();
  if (shapes.size() != inputs.size()) {
    return Invalid("there are ", shapes.size(), " inputs, expected ", inputs.size());
  }
  auto plan = std::make_shared<CpuPlan>();
  plan->executable = shared_from_this();
  plan->input_shapes.assign(shapes.begin(), shapes.end());
  for (size_t index = 0; index < inputs.size(); ++index) {
    plan->inputs.push_back({inputs[index]->type, plan->input_shapes[index]});
  }
  std::string key;
  NNMUX_ASSIGN_OR_RETURN(plan->stage, CatchingExhaustion([&] {
                           return stages_.Get(program_, plan->inputs, key, /*may_make=*/true);
                         }));
  return plan;
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(Pool& pool, OffloadPlanning offload) : pool_(pool), offload_(std::move(offload)) {}

  std::string_view name() const override { return "cpu"; }

  absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const override {
    std::vector<absl::Status> verdicts;
    for (const Node* node = graph.first(); node != nullptr; node = node->next) {
      verdicts.push_back(CatchingExhaustion([&] { return CheckForCpu(*node); }));
    }
    return verdicts;
  }

  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const override {
    const auto optimize = [&]() -> absl::Status {
      NNMUX_RETURN_IF_ERROR(OptimizeForCpu(graph));
      ShareRepeatedIndexing(graph);
      return absl::OkStatus();
    };
    NNMUX_RETURN_IF_ERROR(CatchingExhaustion(optimize));
    // The copy leaves behind what the rewrites removed.
    return std::make_shared<CpuExecutable>(pool_, offload_, graph.Clone());
  }

  void Review() const override { pool_.Review(); }

 private:
  Pool& pool_;
  const OffloadPlanning offload_;
};

}  // namespace

std::unique_ptr<Backend> MakeCpuBackend(Pool& pool, OffloadPlanning offload) {
  return std::make_unique<CpuBackend>(pool, std::move(offload));
}

std::string_view CpuSimdTarget() {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  return hwy::TargetName(targets & -targets);
}

}  // namespace nnmux
