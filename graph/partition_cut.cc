#include <unordered_map>
#include <unordered_set>

#include "graph/partition.h"

namespace nnmux {
namespace {

// Numbers the tensors that join the parts.
class Cutter {
 public:
  Cutter(const Graph& graph, std::span<const Partition> partitions)
      : graph_(graph), partitions_(partitions), sides_(partitions.size()) {
    for (size_t part = 0; part < partitions.size(); ++part) {
      for (const Node* node : partitions[part].nodes) homes_.emplace(node, part);
    }
    for (const Value* input : graph.inputs()) numbers_.emplace(input, NewTensor(*input));
  }

  absl::StatusOr<CutGraph> Cut() && {
    for (size_t part = 0; part < partitions_.size(); ++part) {
      for (const Node* node : partitions_[part].nodes) {
        for (Value* input : node->inputs) NNMUX_RETURN_IF_ERROR(Import(input, part));
      }
    }
    for (Value* output : graph_.outputs()) {
      const size_t part = output->producer ? homes_.at(output->producer) : partitions_.size() - 1;
      NNMUX_RETURN_IF_ERROR(Import(output, part));
      cut_.outputs.push_back(Export(output, part));
    }
    for (size_t part = 0; part < partitions_.size(); ++part) {
      Sides& sides = sides_[part];
      cut_.parts.push_back({graph_.Extract(partitions_[part].nodes, sides.inputs, sides.outputs),
                            std::move(sides.input_numbers), std::move(sides.output_numbers)});
    }
    return std::move(cut_);
  }

 private:
  struct Sides {
    Values inputs;
    Values outputs;
    std::vector<size_t> input_numbers;
    std::vector<size_t> output_numbers;
    std::unordered_set<const Value*> imported;
  };

  size_t NewTensor(const Value& value) {
    cut_.types.push_back(value.type);
    return cut_.types.size() - 1;
  }

  size_t Export(Value* value, size_t part) {
    sides_[part].outputs.push_back(value);
    return sides_[part].output_numbers.emplace_back(NewTensor(*value));
  }

  absl::Status Import(Value* value, size_t part) {
    if (value == nullptr || value->constant) return absl::OkStatus();
    const Node* maker = value->producer;
    if (maker != nullptr && homes_.at(maker) == part) return absl::OkStatus();
    if (!sides_[part].imported.insert(value).second) return absl::OkStatus();
    if (!numbers_.contains(value)) {
      if (SizeOf(value->type) == 0) {
        return Unsupported(maker->Label(), ": its output ", Quoted(value->name),
                           " is not a plain tensor, and cannot go to another device");
      }
      numbers_.emplace(value, Export(value, homes_.at(maker)));
    }
    sides_[part].inputs.push_back(value);
    sides_[part].input_numbers.push_back(numbers_.at(value));
    return absl::OkStatus();
  }

  const Graph& graph_;
  const std::span<const Partition> partitions_;
  std::unordered_map<const Node*, size_t> homes_;
  std::unordered_map<const Value*, size_t> numbers_;  // Of the tensors that parts read.
  std::vector<Sides> sides_;
  CutGraph cut_;
};

}  // namespace

absl::StatusOr<CutGraph> Cut(const Graph& graph, std::span<const Partition> partitions) {
  return Cutter(graph, partitions).Cut();
}

}  // namespace nnmux
