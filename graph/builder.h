#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace nnmux {

// Computes a node whose shapes are known and whose inputs are constant or packed. UNIMPLEMENTED
// leaves the node in the graph.
using Evaluator = std::function<absl::StatusOr<std::vector<Tensor>>(const Node& node)>;

// The one way for importers, lowerings and rewrite rules to add nodes. Each node is validated,
// brought to its newest form, given its types and, where they can be told, its shapes. With an
// evaluator, a node with constant inputs becomes constants at once.
//
// The first error sticks: later calls do nothing and return placeholder values, of undefined type
// and unknown shape, so callers need check status() only at the end, or before they read a result.
class Builder {
 public:
  explicit Builder(Graph& graph, Evaluator evaluator = nullptr);

  // Nodes go before `node`, and those without a name take its name. Null appends.
  void InsertBefore(Node* node);
  // The name for nodes that have none.
  void set_name(std::string name) { name_ = std::move(name); }

  // Null inputs are optional ones left out. For an unknown operator the caller sets the outputs'
  // types, if it knows them.
  Values Add(NodeSpec spec, Values inputs, size_t output_count);
  // A node with one output, in the newest opset's form.
  Value* Op(std::string_view op, Values inputs, Attributes attributes = {});

  Value* Constant(Tensor tensor) { return graph_.AddConstant(std::move(tensor)); }
  Value* Int64s(const Ints& values) { return Constant(Tensor::Vector(values)); }
  Value* Scalar(ElementType type, double value) { return Constant(Tensor::Scalar(type, value)); }

  // Returns `input` itself for the identity, and merges with a Transpose that made `input`.
  Value* Transpose(Value* input, const Ints& permutation);
  // `shape` is literal: 0 is an extent. Returns `input` itself if it has that shape.
  Value* Reshape(Value* input, const Shape& shape);

  // Adds a copy of `subgraph`'s nodes, fed by `inputs`, and returns its outputs.
  Values Inline(const Graph& subgraph, const Values& inputs);

  // Makes `results` stand for the outputs of `node`, and removes it and whatever only it used.
  // Returns true, for rules to pass on.
  bool Replace(Node& node, const Values& results);

  // Replaces `node` with constants if it can be computed now and is worth storing.
  bool Fold(Node& node);

  // Records an error about the node being added or rewritten.
  void Fail(const absl::Status& status);
  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }

  Graph& graph() const { return graph_; }

 private:
  Values Placeholders(size_t count);
  Values Insert(const Operator* op, NodeSpec spec, Values inputs, size_t output_count);
  // The constants that `node` computes, or nothing.
  Values Evaluate(const Node& node);

  Graph& graph_;
  Evaluator evaluator_;
  Node* before_ = nullptr;
  std::string name_;
  std::string op_;
  size_t folded_growth_ = 0;
  absl::Status status_;
};

// The permutation that undoes `permutation`.
Ints Inverse(const Ints& permutation);
// result[i] = values[permutation[i]], which is what Transpose does to a shape.
Ints Permuted(const Ints& values, const Ints& permutation);
// From [N, C, spatial...] to [N, spatial..., C], for rank >= 2.
Ints ToChannelsLast(size_t rank);

}  // namespace nnmux
