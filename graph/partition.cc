#include "graph/partition.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <unordered_map>
#include <unordered_set>

namespace nnmux {
namespace {

// In multiply-adds, of which an edge core does about ten a nanosecond. Going to another device and
// back takes about 100 µs, and a byte that crosses about half a nanosecond.
constexpr double kCostOfCrossing = 1e6;
constexpr double kCostOfCrossingByte = 5;
// Where shapes are unknown, a weight is taken to be used this often: a few words, or a tiny image.
constexpr double kAssumedUsesOfWeight = 64;

double CountOf(const Value* value) {
  return value != nullptr && value->shape ? static_cast<double>(value->count()) : 0;
}

// Roughly, in multiply-adds.
double WorkOf(const Node& node) {
  // Nothing is known of a subgraph's work, or of an unknown operator's.
  if (node.definition == nullptr || node.op == "If" || node.op == "Loop") return HUGE_VAL;
  const double outputs = CountOf(node.output());
  const bool is_product = node.op == "MatMul" || node.op == "Gemm";
  if (is_product && node.HasShapes() && !node.input_shape(0).empty()) {
    const bool is_transposed = node.op == "Gemm" && node.attributes.Int("transA", 0) != 0;
    return outputs * static_cast<double>(is_transposed ? node.input_shape(0).front()
                                                       : node.input_shape(0).back());
  }
  // Convolutions of any kind use each weight once for each output pixel.
  const Value* weights = node.input(1);
  const bool is_convolution = node.op.find("Conv") != std::string::npos;
  if (is_convolution && outputs > 0 && CountOf(weights) > 0 && weights->rank() > 0) {
    return outputs * CountOf(weights) / static_cast<double>(weights->shape->front());
  }
  double inputs = 0;
  for (const Value* input : node.inputs) {
    const bool is_weight = input != nullptr && input->constant;
    inputs += CountOf(input) * (is_weight && !node.HasShapes() ? kAssumedUsesOfWeight : 1);
  }
  return std::max(inputs, outputs);
}

bool RepaysCrossing(const Partition& partition) {
  const std::unordered_set<const Node*> members(partition.nodes.begin(), partition.nodes.end());
  const auto is_outside = [&](const Node* node) { return !members.contains(node); };
  std::unordered_set<const Value*> crossing;
  double work = 0;
  for (const Node* node : partition.nodes) {
    work += WorkOf(*node);
    for (const Value* input : node->inputs) {
      if (input != nullptr && !input->constant && is_outside(input->producer))
        crossing.insert(input);
    }
    for (const Value* output : node->outputs) {
      if (output->output_uses > 0 || std::ranges::any_of(output->consumers, is_outside))
        crossing.insert(output);
    }
  }
  double cost = kCostOfCrossing;
  for (const Value* value : crossing) {
    cost += kCostOfCrossingByte * CountOf(value) * static_cast<double>(SizeOf(value->type));
  }
  return work >= cost;
}

// Stays on one device for as long as any of its nodes can run, beginning with `first`.
std::vector<Partition> Gather(const std::vector<Node*>& nodes, const std::vector<size_t>& devices,
                              size_t device_count, size_t first) {
  using EarliestFirst = std::priority_queue<size_t, std::vector<size_t>, std::greater<>>;
  std::vector<EarliestFirst> ready(device_count);
  std::unordered_map<const Node*, size_t> positions;
  std::vector<size_t> waits(nodes.size());
  for (size_t position = 0; position < nodes.size(); ++position) {
    positions.emplace(nodes[position], position);
    waits[position] = std::ranges::count_if(nodes[position]->inputs, [](const Value* input) {
      return input != nullptr && input->producer != nullptr;
    });
    if (waits[position] == 0) ready[devices[position]].push(position);
  }
  std::vector<Partition> partitions;
  for (size_t done = 0, device = first; done < nodes.size(); device = (device + 1) % device_count) {
    if (!ready[device].empty()) partitions.push_back({device, {}});
    for (; !ready[device].empty(); ++done) {
      Node* node = nodes[ready[device].top()];
      ready[device].pop();
      partitions.back().nodes.push_back(node);
      for (const Value* output : node->outputs) {
        for (const Node* consumer : output->consumers) {
          const size_t position = positions.at(consumer);
          if (--waits[position] == 0) ready[devices[position]].push(position);
        }
      }
    }
  }
  return partitions;
}

// Neighbours in the order can always merge without making a cycle.
std::vector<Partition> AbsorbIslands(std::vector<Partition> partitions, SupportTest supports) {
  std::vector<Partition> kept;
  for (size_t index = 0; index < partitions.size(); ++index) {
    Partition& partition = partitions[index];
    const auto takes_all = [&](const Partition& neighbour) {
      return std::ranges::all_of(
          partition.nodes, [&](const Node* node) { return supports(neighbour.device, *node); });
    };
    if (!RepaysCrossing(partition)) {
      if (!kept.empty() && takes_all(kept.back())) {
        partition.device = kept.back().device;
      } else if (index + 1 < partitions.size() && takes_all(partitions[index + 1])) {
        partition.device = partitions[index + 1].device;
      }
    }
    if (kept.empty() || kept.back().device != partition.device) kept.push_back({partition.device});
    kept.back().nodes.insert(kept.back().nodes.end(), partition.nodes.begin(),
                             partition.nodes.end());
  }
  return kept;
}

}  // namespace

std::vector<Partition> PartitionGraph(const Graph& graph, size_t device_count,
                                      SupportTest supports) {
  const std::vector<Node*> nodes = graph.Nodes();
  std::vector<size_t> devices(nodes.size());
  for (size_t position = 0; position < nodes.size(); ++position) {
    while (!supports(devices[position], *nodes[position])) ++devices[position];
  }
  std::vector<Partition> fewest;
  for (size_t first = 0; first < device_count; ++first) {
    std::vector<Partition> partitions = Gather(nodes, devices, device_count, first);
    if (first == 0 || partitions.size() < fewest.size()) fewest = std::move(partitions);
  }
  return AbsorbIslands(std::move(fewest), supports);
}

}  // namespace nnmux
