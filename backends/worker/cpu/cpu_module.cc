// The built-in kernels as a module: the device `cpu-worker`.
#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "backends/module.h"

namespace nnmux {
namespace {

// The daemon has done the choosing: a worker has one run of each class at most.
class OneRunPerClass final : public Policy {
 public:
  void Add(Job& job, int64_t /*now*/) override { jobs_[job.priority] = &job; }
  void Remove(Job& job) override { jobs_[job.priority] = nullptr; }
  Answer Pick(const Question& question) override {
    Job* const job = jobs_[question.priority];
    if (job == nullptr) return {};
    return {(job->started() ? job->HasUnclaimedTasks() : question.may_start) ? job : nullptr};
  }

 private:
  PerPriority<Job*> jobs_ = {};
};

class CpuModule final : public Backend {
 public:
  explicit CpuModule(std::unique_ptr<Pool> pool)
      : pool_(std::move(pool)), cpu_(MakeCpuBackend(*pool_)) {}

  std::string_view name() const override { return "cpu-worker"; }
  absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const override {
    return cpu_->Supports(graph);
  }
  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const override {
    return cpu_->Compile(std::move(graph));
  }
  void Review() const override { cpu_->Review(); }

 private:
  const std::unique_ptr<Pool> pool_;
  const std::unique_ptr<Backend> cpu_;
};

absl::StatusOr<OpenedModule> Open(const ModuleEnvironment& environment) {
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Pool> pool,
                         Pool::Create({environment.threads}, std::make_unique<OneRunPerClass>()));
  return OpenedModule{std::make_unique<CpuModule>(std::move(pool)),
                      {DeviceKind::kCpu, std::string(CpuSimdTarget()), "built-in"}};
}

}  // namespace
}  // namespace nnmux

nnmux::OpenModuleFunction* const kNnmuxOpenModule = nnmux::Open;
