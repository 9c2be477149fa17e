// A module that calls itself a GPU, and computes with the built-in kernels. Settings:
//   declines   an operator that it does not take
//   skips      an operator whose first input it passes on: wrong, but quick
//   dawdles    if set, each run sleeps first
#include <thread>

#include "backends/cpu/cpu_backend.h"
#include "backends/module.h"
#include "tests/support/arrival_order_policy.h"

namespace nnmux::testing {
namespace {

class SleepyPolicy final : public ArrivalOrderPolicy {
 public:
  explicit SleepyPolicy(bool sleeps) : sleeps_(sleeps) {}
  void Add(Job& job, int64_t now) override {
    if (sleeps_) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    ArrivalOrderPolicy::Add(job, now);
  }

 private:
  const bool sleeps_;
};

class PretendGpu final : public Backend {
 public:
  explicit PretendGpu(std::map<std::string, std::string> settings)
      : declined_(settings["declines"]),
        skipped_(settings["skips"]),
        pool_(Pool::Create({1}, std::make_unique<SleepyPolicy>(settings.contains("dawdles")))
                  .value()) {}

  std::string_view name() const override { return "pretend-gpu"; }

  absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const override {
    std::vector<absl::Status> verdicts;
    for (const Node* node = graph.first(); node != nullptr; node = node->next) {
      verdicts.push_back(node->op == declined_ ? Unsupported("it would rather not")
                                               : absl::OkStatus());
    }
    return verdicts;
  }

  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const override {
    for (Node* node : graph.Nodes()) {
      if (node->op == skipped_) graph.ReplaceUses(node->output(), node->input(0));
    }
    return cpu_->Compile(std::move(graph));
  }

  void Review() const override { cpu_->Review(); }

 private:
  const std::string declined_;
  const std::string skipped_;
  const std::unique_ptr<Pool> pool_;
  const std::unique_ptr<Backend> cpu_ = MakeCpuBackend(*pool_);
};

absl::StatusOr<OpenedModule> Open(const ModuleEnvironment& environment) {
  return OpenedModule{std::make_unique<PretendGpu>(environment.settings),
                      {DeviceKind::kGpu, "a pretend GPU", "1"}};
}

}  // namespace
}  // namespace nnmux::testing

nnmux::OpenModuleFunction* const kNnmuxOpenModule = nnmux::testing::Open;
