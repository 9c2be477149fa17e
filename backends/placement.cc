#include "backends/placement.h"

#include <algorithm>
#include <unordered_map>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "backends/pipeline.h"
#include "graph/partition.h"
#include "graph/plugin_node.h"

namespace nnmux {
namespace {

// Each is a compile, and in a worker a call on every run. Real models have a few dozen at most.
constexpr size_t kMostPartitions = 1024;

class Placer {
 public:
  Placer(const Graph& graph, std::span<const Backend* const> backends)
      : graph_(graph), nodes_(graph.Nodes()) {
    for (const Node* node : nodes_) positions_.emplace(node, positions_.size());
    for (const Backend* backend : backends) candidates_.push_back({backend});
  }

  absl::StatusOr<PlacedExecutable> Place(const OffloadPlanning& offload) {
    while (true) {
      NNMUX_ASSIGN_OR_RETURN(const std::vector<Partition> partitions, Assign());
      size_t culprit = candidates_.size();
      absl::StatusOr<std::shared_ptr<const Executable>> executable =
          Compile(partitions, offload, culprit);
      if (executable.ok()) return PlacedExecutable{*std::move(executable), Report(partitions)};
      if (culprit == candidates_.size()) return executable.status();
      LeaveOut(candidates_[culprit], executable.status());
    }
  }

 private:
  struct Candidate {
    std::string name() const { return std::string(backend->name()); }

    const Backend* backend = nullptr;
    bool asked = false;
    std::vector<absl::Status> verdicts;  // For each node, unless it has failed.
    absl::Status failure;
  };

  void LeaveOut(Candidate& candidate, const absl::Status& failure) {
    candidate.failure = failure;
    first_failure_.Update(failure);
  }

  // A backend is asked only once it matters, since that may start a worker.
  const absl::Status& Verdict(size_t device, const Node& node) {
    Candidate& candidate = candidates_[device];
    if (!std::exchange(candidate.asked, true)) {
      absl::StatusOr<std::vector<absl::Status>> verdicts = candidate.backend->Supports(graph_);
      if (verdicts.ok()) {
        candidate.verdicts = *std::move(verdicts);
      } else {
        LeaveOut(candidate, verdicts.status());
      }
    }
    return candidate.failure.ok() ? candidate.verdicts[positions_.at(&node)] : candidate.failure;
  }

  // Why each of the first `count` devices does not have the node.
  std::string Reasons(const Node& node, size_t count) {
    std::vector<std::string> reasons;
    for (size_t device = 0; device < count; ++device) {
      const absl::Status& verdict = Verdict(device, node);
      const std::string reason =
          verdict.ok() ? "its part is too small to repay moving the tensors"
          : !candidates_[device].failure.ok()
              ? "it failed for this model"
              : std::string(absl::StripPrefix(verdict.message(), node.Label() + ": "));
      reasons.push_back(Cat(candidates_[device].name(), ": ", reason));
    }
    return absl::StrJoin(reasons, "; ");
  }

  absl::StatusOr<std::vector<Partition>> Assign() {
    const auto supports = [&](size_t device, const Node& node) {
      return Verdict(device, node).ok();
    };
    for (const Node* node : nodes_) {
      size_t device = 0;
      while (device < candidates_.size() && !supports(device, *node)) ++device;
      if (device < candidates_.size()) continue;
      NNMUX_RETURN_IF_ERROR(first_failure_);
      return Unsupported(node->Label(), ": ", Reasons(*node, device));
    }
    if (!nodes_.empty()) return PartitionGraph(graph_, candidates_.size(), supports);
    for (size_t device = 0; device < candidates_.size(); ++device) {
      if (candidates_[device].failure.ok()) return std::vector<Partition>{{device, {}}};
    }
    return first_failure_;
  }

  // Sets `culprit` if it is a device's compile that fails.
  absl::StatusOr<std::shared_ptr<const Executable>> Compile(std::span<const Partition> partitions,
                                                            const OffloadPlanning& offload,
                                                            size_t& culprit) const {
    const auto compile = [&](const Partition& partition, Graph part) {
      auto executable = candidates_[partition.device].backend->Compile(std::move(part));
      if (!executable.ok()) culprit = partition.device;
      return executable;
    };
    if (partitions.size() == 1) return compile(partitions[0], graph_.Clone());
    if (partitions.size() > kMostPartitions) {
      return Unsupported("on these devices the model falls into ", partitions.size(),
                         " parts, over the limit of ", kMostPartitions);
    }
    NNMUX_ASSIGN_OR_RETURN(CutGraph cut, Cut(graph_, partitions));
    Pipeline pipeline{std::move(cut.types), graph_.inputs().size(), {}, std::move(cut.outputs)};
    // Plugins compute on a core of their own. Other devices may prefer addresses that last.
    pipeline.alternates_layout = std::ranges::count(nodes_, kPluginNode, &Node::op) > 0;
    for (size_t index = 0; index < partitions.size(); ++index) {
      CutGraph::Part& part = cut.parts[index];
      NNMUX_ASSIGN_OR_RETURN(auto executable, compile(partitions[index], std::move(part.graph)));
      pipeline.parts.push_back({std::move(executable), std::move(part.inputs),
                                std::move(part.outputs),
                                candidates_[partitions[index].device].name()});
    }
    return MakePipeline(std::move(pipeline), offload);
  }

  Placement Report(std::span<const Partition> partitions) {
    Placement placement{.partitions = partitions.size()};
    for (size_t device = 0; device < candidates_.size(); ++device) {
      const Candidate& candidate = candidates_[device];
      if (std::ranges::count(partitions, device, &Partition::device) > 0) {
        placement.devices.push_back(candidate.name());
      } else if (!candidate.failure.ok()) {
        placement.notes.push_back(
            Cat(candidate.name(), " was left out: ", candidate.failure.message()));
      }
    }
    if (partitions.size() == 1 && partitions[0].device == 0) return placement;
    for (const Partition& partition : partitions) {
      for (const Node* node : partition.nodes) {
        placement.nodes.push_back({node->name, node->op, candidates_[partition.device].name(),
                                   Reasons(*node, partition.device)});
      }
    }
    return placement;
  }

  const Graph& graph_;
  const std::vector<Node*> nodes_;
  std::unordered_map<const Node*, size_t> positions_;
  std::vector<Candidate> candidates_;
  absl::Status first_failure_;
};

}  // namespace

std::string Placement::DeviceList() const { return absl::StrJoin(devices, ","); }

absl::StatusOr<PlacedExecutable> Place(const Graph& graph, std::span<const Backend* const> backends,
                                       const OffloadPlanning& offload) {
  return Placer(graph, backends).Place(offload);
}

}  // namespace nnmux
