#include "graph/import/onnx_order.h"

#include <unordered_map>
#include <unordered_set>

#include "graph/graph.h"

namespace nnmux {
namespace {

using Names = std::vector<std::string_view>;

Names UsedNames(const onnx::Node& node) {
  Names names = CapturedNames(node);
  names.insert(names.end(), node.input().begin(), node.input().end());
  return names;
}

// The recursion is as deep as the messages nest, which the parser has limited.
Names FreeNames(const onnx::Graph& graph) {
  std::unordered_set<std::string_view> defined = {""};
  for (const onnx::ValueInfo& input : graph.input()) defined.insert(input.name());
  for (const onnx::Tensor& tensor : graph.initializer()) defined.insert(tensor.name());
  for (const onnx::SparseTensor& sparse : graph.sparse_initializer()) {
    defined.insert(sparse.values().name());
  }
  for (const onnx::Node& node : graph.node()) {
    defined.insert(node.output().begin(), node.output().end());
  }
  Names names;
  for (const onnx::Node& node : graph.node()) {
    for (const std::string_view name : UsedNames(node)) names.push_back(name);
  }
  for (const onnx::ValueInfo& output : graph.output()) names.push_back(output.name());
  std::erase_if(names, [&](std::string_view name) { return defined.contains(name); });
  return names;
}

}  // namespace

std::string NameOf(const onnx::Node& node, int index) {
  if (!node.name().empty()) return node.name();
  for (const std::string& output : node.output()) {
    if (!output.empty()) return output;
  }
  return Cat("#", index);
}

Names CapturedNames(const onnx::Node& node) {
  Names names;
  std::unordered_set<std::string_view> seen;
  for (const onnx::Attribute& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    for (const std::string_view name : FreeNames(attribute.g())) {
      if (seen.insert(name).second) names.push_back(name);
    }
  }
  return names;
}

absl::StatusOr<std::vector<int>> ImportOrder(const OnnxNodes& nodes) {
  std::unordered_map<std::string_view, int> producers;
  for (int index = 0; index < nodes.size(); ++index) {
    for (const std::string& output : nodes[index].output()) {
      if (!output.empty()) producers.emplace(output, index);
    }
  }

  // Depth first, on a stack of our own, since a chain may be as long as the file.
  enum class State { kNew, kWaiting, kDone };
  std::vector<State> states(nodes.size(), State::kNew);
  std::vector<std::pair<int, Names>> waiting;
  const auto visit = [&](int index) {
    states[index] = State::kWaiting;
    waiting.emplace_back(index, UsedNames(nodes[index]));
  };
  std::vector<int> order;
  for (int root = 0; root < nodes.size(); ++root) {
    if (states[root] == State::kNew) visit(root);
    while (!waiting.empty()) {
      auto& [index, names] = waiting.back();
      if (names.empty()) {
        states[index] = State::kDone;
        order.push_back(index);
        waiting.pop_back();
        continue;
      }
      const auto producer = producers.find(names.back());
      names.pop_back();
      if (producer == producers.end()) continue;
      if (states[producer->second] == State::kWaiting) {
        return Invalid(NodeLabel(NameOf(nodes[index], index), nodes[index].op_type()),
                       ": the graph has a cycle through ", Quoted(producer->first));
      }
      if (states[producer->second] == State::kNew) visit(producer->second);
    }
  }
  return order;
}

}  // namespace nnmux
