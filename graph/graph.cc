#include "graph/graph.h"

#include <algorithm>

#include "graph/growth.h"

namespace nnmux {
namespace {

// What stays of a node until its graph goes, even once it is removed. An edge has two ends.
size_t RecordBytes(const Node& node) {
  return sizeof node + node.name.size() +
         2 * sizeof(void*) * (node.inputs.size() + node.outputs.size());
}

// Searches of edges are short, but for graphs in which a great many meet in one place.
void SpendOnSearch(size_t pointers) { GrowthLimit::Spend(pointers / 4); }

void DropUse(Value& value, Node* consumer) {
  // From the back: rewrites mostly drop the use that was added last.
  const auto use = std::find(value.consumers.rbegin(), value.consumers.rend(), consumer);
  SpendOnSearch(use - value.consumers.rbegin());
  *use = value.consumers.back();
  value.consumers.pop_back();
}

void DropAllUses(Node& node) {
  Values inputs = node.inputs;
  std::erase(inputs, nullptr);
  std::sort(inputs.begin(), inputs.end(),
            [](const Value* a, const Value* b) { return a->id < b->id; });
  for (auto input = inputs.begin(); input != inputs.end();) {
    Value* value = *input;
    const auto next =
        std::find_if(input, inputs.end(), [&](const Value* other) { return other != value; });
    // A search for each of thousands of uses would take the square of their number.
    if (next - input > 1) {
      SpendOnSearch(value->consumers.size());
      std::erase(value->consumers, &node);
    } else {
      DropUse(*value, &node);
    }
    input = next;
  }
}

void FreeIfUnused(Value& value) {
  if (value.IsUnused()) value.constant.reset();
}

std::string Describe(const Values& values) {
  std::string text;
  for (const Value* value : values) {
    if (!text.empty()) text += ", ";
    if (value == nullptr) {
      text += "-";
      continue;
    }
    text += Cat(value->constant || value->packed ? "$" : "%", value->id, ":", Name(value->type),
                value->shape ? ToString(*value->shape) : "");
  }
  return text;
}

}  // namespace

Node* Value::ProducerIf(std::string_view op) const {
  return producer != nullptr && producer->op == op ? producer : nullptr;
}

std::optional<double> Value::ScalarConstant() const {
  if (!constant || constant->count() != 1) return std::nullopt;
  return constant->DoubleAt(0);
}

const Tensor* Node::constant(size_t index) const {
  const Value* value = input(index);
  return value != nullptr && value->constant ? &*value->constant : nullptr;
}

std::string NodeLabel(std::string_view name, std::string_view op) {
  return Cat("node ", Quoted(name), " (", Printable(op), ")");
}

Graph::Graph() = default;
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() {
  for (const Node& node : nodes_) GrowthLimit::Discount(RecordBytes(node));
  GrowthLimit::Discount(values_.size() * sizeof(Value));
}

Value* Graph::AddValue(ElementType type) {
  Value& value = values_.emplace_back();
  value.id = static_cast<int>(values_.size() - 1);
  value.type = type;
  GrowthLimit::Count(sizeof value);
  return &value;
}

Value* Graph::AddInput(std::string name, ElementType type, std::optional<Shape> shape) {
  Value* value = AddValue(type);
  value->name = std::move(name);
  value->shape = std::move(shape);
  inputs_.push_back(value);
  return value;
}

Value* Graph::AddConstant(Tensor tensor, std::string name) {
  Value* value = AddValue(tensor.type());
  value->name = std::move(name);
  value->shape = tensor.shape();
  value->constant = std::move(tensor);
  return value;
}

Value* Graph::AddCopy(const Value& value) {
  Value* copy = AddValue(value.type);
  copy->name = value.name;
  copy->shape = value.shape;
  copy->constant = value.constant;
  copy->packed = value.packed;
  return copy;
}

void Graph::AddOutput(Value* value) {
  outputs_.push_back(value);
  ++value->output_uses;
}

Node* Graph::Insert(NodeSpec spec, Values inputs, Values outputs, Node* before) {
  Node& node = nodes_.emplace_back();
  static_cast<NodeSpec&>(node) = std::move(spec);
  node.inputs = std::move(inputs);
  node.outputs = std::move(outputs);
  GrowthLimit::Count(RecordBytes(node));
  for (Value* input : node.inputs) {
    if (input != nullptr) input->consumers.push_back(&node);
  }
  for (Value* output : node.outputs) output->producer = &node;
  node.next = before;
  node.previous = before != nullptr ? before->previous : last_;
  (node.previous != nullptr ? node.previous->next : first_) = &node;
  (before != nullptr ? before->previous : last_) = &node;
  return &node;
}

void Graph::SetInput(Node& node, size_t index, Value* value) {
  if (value != nullptr) value->consumers.push_back(&node);
  if (Value* old = std::exchange(node.inputs[index], value)) {
    DropUse(*old, &node);
    FreeIfUnused(*old);
  }
}

void Graph::ReplaceUses(Value* from, Value* to) {
  if (from == to) return;
  for (Node* consumer : std::exchange(from->consumers, {})) {
    SpendOnSearch(consumer->inputs.size());
    *std::find(consumer->inputs.begin(), consumer->inputs.end(), from) = to;
    to->consumers.push_back(consumer);
  }
  if (from->output_uses > 0) {
    SpendOnSearch(outputs_.size());
    std::replace(outputs_.begin(), outputs_.end(), from, to);
    to->output_uses += std::exchange(from->output_uses, 0);
  }
}

void Graph::Remove(Node& node) {
  (node.previous != nullptr ? node.previous->next : first_) = node.next;
  (node.next != nullptr ? node.next->previous : last_) = node.previous;
  node.removed = true;
  node.attributes = {};
  node.state = nullptr;
  DropAllUses(node);
}

void Graph::RemoveIfUnused(Node& node) {
  std::vector<Node*> candidates = {&node};
  while (!candidates.empty()) {
    Node& dead = *candidates.back();
    candidates.pop_back();
    const auto unused = [](const Value* output) { return output->IsUnused(); };
    if (dead.removed || !std::all_of(dead.outputs.begin(), dead.outputs.end(), unused)) continue;
    Remove(dead);
    for (Value* input : dead.inputs) {
      if (input == nullptr) continue;
      if (input->producer != nullptr) candidates.push_back(input->producer);
      FreeIfUnused(*input);
    }
  }
}

void Graph::RemoveUnused() {
  for (Node* node : Nodes()) RemoveIfUnused(*node);
  for (Value& value : values_) FreeIfUnused(value);
}

std::vector<Node*> Graph::Nodes() const {
  std::vector<Node*> nodes;
  for (Node* node = first_; node != nullptr; node = node->next) nodes.push_back(node);
  return nodes;
}

Graph Graph::Clone() const { return Extract(Nodes(), inputs_, outputs_); }

Graph Graph::Extract(std::span<Node* const> nodes, const Values& inputs,
                     const Values& outputs) const {
  Graph part;
  Values copies(values_.size());
  const auto copy_all = [&](Values values) {
    for (Value*& value : values) {
      if (value == nullptr) continue;
      Value*& copy = copies[value->id];
      if (copy == nullptr) copy = part.AddCopy(*value);
      value = copy;
    }
    return values;
  };
  part.inputs_ = copy_all(inputs);
  for (const Node* node : nodes) {
    part.Insert(*node, copy_all(node->inputs), copy_all(node->outputs))->definition =
        node->definition;
  }
  for (Value* output : copy_all(outputs)) part.AddOutput(output);
  return part;
}

std::string Graph::ToString() const {
  std::string text = Cat("inputs ", Describe(inputs_), "\n");
  for (const Node* node : Nodes()) {
    text += Cat(Describe(node->outputs), " = ", node->op, "(", Describe(node->inputs), ")\n");
  }
  return Cat(text, "outputs ", Describe(outputs_), "\n");
}

}  // namespace nnmux
