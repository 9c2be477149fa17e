#include "backends/ops/ops_backend.h"

#include <set>

#include "backends/ops/run.h"

namespace nnmux::ops {
namespace {

class OpsExecutable final : public Executable {
 public:
  explicit OpsExecutable(std::shared_ptr<const BoundGraph> bound) : bound_(std::move(bound)) {}

  absl::StatusOr<std::shared_ptr<const Plan>> Specialize(
      std::span<const Shape> input_shapes) const override {
    Instances first;
    NNMUX_ASSIGN_OR_RETURN(Schedule schedule, MakeSchedule(bound_, input_shapes, first));
    return MakePlan(std::move(schedule), std::move(first));
  }

  size_t weight_bytes() const override {
    std::set<const Value*> seen;
    size_t bytes = 0;
    for (const BoundNode& bound : bound_->nodes) {
      for (const Value* input : bound.node->inputs) {
        if (input != nullptr && input->constant && seen.insert(input).second) {
          bytes += input->constant->byte_size();
        }
      }
    }
    return bytes;
  }

 private:
  const std::shared_ptr<const BoundGraph> bound_;
};

class OpsBackend final : public Backend {
 public:
  explicit OpsBackend(Catalogue catalogue) : catalogue_(std::move(catalogue)) {}

  std::string_view name() const override { return "ops"; }

  absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const override {
    std::vector<absl::Status> verdicts;
    for (const Node* node = graph.first(); node != nullptr; node = node->next) {
      verdicts.push_back(catalogue_.Bind(*node).status());
    }
    return verdicts;
  }

  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const override {
    const auto bound = std::make_shared<BoundGraph>();
    bound->graph = std::move(graph);
    for (const Node* node = bound->graph.first(); node != nullptr; node = node->next) {
      NNMUX_ASSIGN_OR_RETURN(bound->nodes.emplace_back(), catalogue_.Bind(*node));
    }
    return std::make_shared<OpsExecutable>(bound);
  }

  // A run looks by itself, between nodes.
  void Review() const override {}

 private:
  const Catalogue catalogue_;
};

}  // namespace

absl::StatusOr<OpenedModule> OpenBackend(const ModuleEnvironment& environment) {
  NNMUX_ASSIGN_OR_RETURN(Catalogue catalogue, Catalogue::Open(environment));
  OpenedModule opened{.device = {DeviceKind::kCpu, "plugins", "built-in", Sharing::kByThreads},
                      .operators = catalogue.List()};
  opened.backend = std::make_unique<OpsBackend>(std::move(catalogue));
  return opened;
}

}  // namespace nnmux::ops
