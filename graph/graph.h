// The one graph that every format is imported into and every backend compiles from.
//
// Nodes use ONNX's operators, each in the form of the newest opset. Every value has an element
// type. A shape is either wholly known or unknown: a model with dynamic dimensions is copied for
// each set of input shapes, so shape rules and kernels deal in plain numbers only.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/attributes.h"
#include "graph/tensor.h"

namespace nnmux {

struct Node;
struct Operator;

// The newest version of ONNX's default domain that the operators have been checked against.
inline constexpr int kNewestOpset = 29;

struct Value {
  // True if `consumers` holds the only use, so that a fusion may swallow the producer.
  bool HasOneUse() const { return consumers.size() == 1 && output_uses == 0; }
  bool IsUnused() const { return consumers.empty() && output_uses == 0; }
  // The producer if its operator is `op`, else null.
  Node* ProducerIf(std::string_view op) const;
  // The value of a one-element constant.
  std::optional<double> ScalarConstant() const;

  // These need a known shape.
  int rank() const { return static_cast<int>(shape->size()); }
  int64_t count() const { return ElementCount(*shape); }
  size_t byte_size() const { return ByteSize(type, *shape); }

  std::string name;
  ElementType type = ElementType::kUndefined;
  std::optional<Shape> shape;
  std::optional<Tensor> constant;
  // A weight whose bytes now live only in its consumer's prepared kernel; see NodeSpec::state.
  bool packed = false;

  // Maintained by Graph.
  int id = 0;  // Below Graph::value_count(), for side tables.
  Node* producer = nullptr;
  std::vector<Node*> consumers;  // One entry for each use.
  int output_uses = 0;           // How often it stands in Graph::outputs().
};

using Values = std::vector<Value*>;

// What a backend has prepared for a node.
class NodeState {
 public:
  virtual ~NodeState() = default;
};

// For messages: node 'conv1' (Conv).
std::string NodeLabel(std::string_view name, std::string_view op);

// A node without its edges.
struct NodeSpec {
  // "Conv" in ONNX's default domain, else "domain::Name". nnmux's own are "nnmux::Name".
  std::string op;
  Attributes attributes;
  std::string name;
  // The version of the operator's domain.
  int version = kNewestOpset;
  // Shared by every copy of the graph. A rule that re-creates a node with packed inputs starts from
  // a copy of its spec, so that the weights come along.
  std::shared_ptr<const NodeState> state;
};

struct Node : NodeSpec {
  // Null for an optional input or output that is left out.
  Value* input(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
  Value* output(size_t index = 0) const {
    return index < outputs.size() ? outputs[index] : nullptr;
  }
  // Null unless that input is there and constant.
  const Tensor* constant(size_t index) const;
  // These need the value to be there, with a known shape.
  const Shape& input_shape(size_t index) const { return *inputs[index]->shape; }
  const Shape& output_shape(size_t index = 0) const { return *outputs[index]->shape; }

  bool HasShapes() const { return outputs[0]->shape.has_value(); }

  std::string Label() const { return NodeLabel(name, op); }

  // Null if no built-in operator has this name; a backend may still take the node.
  const Operator* definition = nullptr;

  // Maintained by Graph.
  Values inputs;
  Values outputs;  // At least one, and none null.
  Node* previous = nullptr;
  Node* next = nullptr;
  bool removed = false;
};

// Owns nodes, in an order in which they can run, and values. Pointers to both stay valid for the
// graph's life. Nodes are added through Builder, which validates them.
//
// Subgraphs capture nothing. If's inputs are the condition and then the inputs of either branch.
// Loop's are the trip count, the condition, the `carried` values and then invariants, and its
// body's are the iteration, the condition, the carried values and the same invariants.
class Graph {
 public:
  Graph();
  Graph(Graph&&) noexcept;
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  Value* AddInput(std::string name, ElementType type, std::optional<Shape> shape = std::nullopt);
  Value* AddConstant(Tensor tensor, std::string name = "");
  // A value with no source yet.
  Value* AddValue(ElementType type = ElementType::kUndefined);
  // A value like `value`, of any graph, without its edges.
  Value* AddCopy(const Value& value);
  // An output may be any value, and may stand twice.
  void AddOutput(Value* value);

  // Inserts a node, unchecked, before `before` or else at the end.
  Node* Insert(NodeSpec spec, Values inputs, Values outputs, Node* before = nullptr);
  void SetInput(Node& node, size_t index, Value* value);
  // Redirects every use of `from`, as an output too.
  void ReplaceUses(Value* from, Value* to);
  // Removes a node whose outputs nothing uses, and nothing else.
  void Remove(Node& node);
  // Removes `node` if nothing uses its outputs, and then its producers likewise. Constants that
  // lose their last use are freed.
  void RemoveIfUnused(Node& node);
  // Does that for the whole graph.
  void RemoveUnused();

  Graph Clone() const;
  // A graph of copies of `nodes`. Each value that they or `outputs` use must be made by one of
  // them, be among `inputs`, or be constant or packed.
  Graph Extract(std::span<Node* const> nodes, const Values& inputs, const Values& outputs) const;

  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  Node* first() const { return first_; }
  Node* last() const { return last_; }
  // A snapshot of the nodes in order.
  std::vector<Node*> Nodes() const;
  size_t value_count() const { return values_.size(); }

  // One line for each node, for tests and debugging.
  std::string ToString() const;

 private:
  std::deque<Value> values_;
  std::deque<Node> nodes_;
  Values inputs_;
  Values outputs_;
  Node* first_ = nullptr;
  Node* last_ = nullptr;
};

}  // namespace nnmux
