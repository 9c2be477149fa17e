// The driver answers for operations, and its answers can depend on their neighbours. So it is asked
// about the whole graph, and then about each part that is left, until it declines nothing more. If
// it cannot answer for a part, it is asked about each of those nodes alone.
#include "backends/neuron/support.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "backends/neuron/compilation.h"
#include "backends/shape_folding.h"
#include "graph/operator.h"
#include "graph/partition.h"

namespace nnmux::neuron {
namespace {

// One round each finds what cannot be lowered, what needs floats and what the driver declines.
// Later ones find the few nodes that had been fused with those.
constexpr int kMostRounds = 8;

// A graph of `nodes`, with what they take from the others and give to them.
Graph Isolate(const Graph& graph, std::span<Node* const> nodes) {
  const std::unordered_set<const Node*> members(nodes.begin(), nodes.end());
  const auto is_outside = [&](const Node* node) { return !members.contains(node); };
  std::unordered_set<const Value*> seen;
  Values inputs;
  Values outputs;
  for (const Node* node : nodes) {
    for (Value* input : node->inputs) {
      if (input == nullptr || input->constant || !is_outside(input->producer)) continue;
      if (seen.insert(input).second) inputs.push_back(input);
    }
    for (Value* output : node->outputs) {
      if (output->output_uses > 0 || std::ranges::any_of(output->consumers, is_outside)) {
        outputs.push_back(output);
      }
    }
  }
  return graph.Extract(nodes, inputs, outputs);
}

absl::StatusOr<Refusals> Ask(const Driver& driver, Graph graph) {
  NNMUX_ASSIGN_OR_RETURN(const Lowered lowered, Lower(std::move(graph)));
  if (!lowered.refusals.empty()) return lowered.refusals;
  return AskDriver(driver, lowered.program);
}

absl::Status AskAboutOneNode(const Driver& driver, Graph alone) {
  NNMUX_ASSIGN_OR_RETURN(const Refusals refusals, Ask(driver, std::move(alone)));
  return refusals.empty() ? absl::OkStatus() : refusals.begin()->second;
}

// A shape that the node's first input could well have.
Shape LikelyShape(const Node& node) {
  constexpr int64_t kSide = 32;
  const Tensor* weights = node.constant(1);
  const Shape stored = weights != nullptr ? weights->shape() : Shape();
  if (node.op.find("Conv") != std::string::npos && stored.size() > 2) {
    Shape image(stored.size(), kSide);
    image[0] = 1;
    const int64_t groups = std::clamp<int64_t>(node.attributes.Int("group", 1), 1, stored[0] + 1);
    image[1] = node.op == "ConvTranspose" ? stored[0] : stored[1] * groups;
    return image;
  }
  if (stored.size() == 2 && (node.op == "Gemm" || node.op.ends_with("MatMul"))) {
    const bool depth_is_last = node.op == kQuantizedMatMul || node.attributes.Int("transB") != 0;
    return {1, stored[depth_is_last ? 1 : 0]};
  }
  const Tensor* sizes = node.op == "Resize" ? node.constant(3) : nullptr;
  if (sizes != nullptr && sizes->count() == 4) return sizes->ToInts();
  return {1, kSide, kSide, kSide};
}

// The driver takes no unknown shapes, so it is asked about likely ones. If the node does not suit
// those, only its plan will tell.
absl::Status AskWithoutShapes(const Driver& driver, const Graph& graph, Node* node) {
  const auto is_float = [](const Value* value) { return value->type == ElementType::kFloat32; };
  if (!driver.takes_floats && (is_float(node->inputs[0]) || is_float(node->output()))) {
    return driver.NoFloats();
  }
  Graph alone = Isolate(graph, {&node, 1});
  const Shape likely = LikelyShape(*node);
  for (Value* input : alone.inputs()) {
    if (!input->shape) input->shape = likely;
    if (!CheckShape(input->type, *input->shape).ok()) return absl::OkStatus();
  }
  if (!InferShapes(*alone.first()).ok() || !alone.first()->HasShapes()) return absl::OkStatus();
  const absl::Status answer = AskAboutOneNode(driver, std::move(alone));
  return absl::IsInvalidArgument(answer) ? absl::OkStatus() : answer;
}

class Inquiry {
 public:
  Inquiry(const Driver& driver, const Graph& graph) : driver_(driver), graph_(graph) {}

  std::vector<absl::Status> Run() {
    const auto check = [&](const Node& node, absl::FunctionRef<bool(const Value*)> is_constant) {
      NNMUX_RETURN_IF_ERROR(CheckNode(node, is_constant));
      const auto found = refusals_.find(&node);
      return found != refusals_.end() ? found->second : absl::OkStatus();
    };
    for (Node* node : graph_.Nodes()) {
      // What may yet be computed from shapes counts as constant here.
      if (!CheckNode(*node, [&](const Value* input) {
             return input->constant || !node->HasShapes();
           }).ok()) {
        continue;
      }
      if (!node->HasShapes()) {
        Note(node, AskWithoutShapes(driver_, graph_, node));
        continue;
      }
      candidates_.insert(node);
      if (driver_.settings.asks_per_node) AskAboutEach({&node, 1});
    }
    for (int round = 0; round < kMostRounds && !driver_.settings.asks_per_node; ++round) {
      const size_t before = refusals_.size();
      const auto supports = [&](size_t device, const Node& node) {
        return candidates_.contains(&node) == (device == 0);
      };
      for (const Partition& part : PartitionGraph(graph_, 2, supports)) {
        if (part.device == 0) AskAboutPart(part.nodes);
      }
      if (refusals_.size() == before) break;
    }
    return CheckNodesFoldingShapes(graph_, check);
  }

 private:
  void Note(const Node* node, const absl::Status& answer) {
    if (answer.ok()) return;
    refusals_.emplace(node, Unsupported(answer.message()));
    candidates_.erase(node);
  }

  void AskAboutEach(std::span<Node* const> nodes) {
    for (Node* const& node : nodes)
      Note(node, AskAboutOneNode(driver_, Isolate(graph_, {&node, 1})));
  }

  void AskAboutPart(const std::vector<Node*>& nodes) {
    if (!asked_.insert(nodes).second) return;
    const absl::StatusOr<Refusals> refusals = Ask(driver_, Isolate(graph_, nodes));
    if (!refusals.ok()) return AskAboutEach(nodes);
    for (const auto& [position, reason] : *refusals) Note(nodes[position], reason);
  }

  const Driver& driver_;
  const Graph& graph_;
  std::unordered_set<const Node*> candidates_;  // With known shapes, and not yet declined.
  std::unordered_map<const Node*, absl::Status> refusals_;
  std::set<std::vector<Node*>> asked_;
};

}  // namespace

std::vector<absl::Status> CheckNodes(const Driver& driver, const Graph& graph) {
  if (graph.first() == nullptr) return {};
  return Inquiry(driver, graph).Run();
}

}  // namespace nnmux::neuron
