#include "backends/cpu/specialize.h"

#include <algorithm>

#include "backends/cpu/optimize.h"
#include "graph/builder.h"

namespace nnmux {
namespace {

// A stage looks past this many nodes that wait for data, for more that it can run. Each costs it
// about 4 µs, and a further stage about as much as all of them.
constexpr int kMostWaitingNodes = 64;

// Copies nodes into a new graph in order, which infers their shapes and folds them on the way.
class Copier {
 public:
  explicit Copier(Graph& graph) : graph_(graph), builder_(graph, EvaluateOnCpu) {}

  // Turns to another graph, whose values `fed` stand for `values`.
  void Begin(const Graph& source, const Values& fed, const Values& values) {
    copies_.assign(source.value_count(), nullptr);
    for (size_t index = 0; index < fed.size(); ++index) copies_[fed[index]->id] = values[index];
  }

  absl::Status Copy(const Node& node) {
    const Values results = builder_.Add(node, CopiesOf(node.inputs), node.outputs.size());
    for (size_t index = 0; index < results.size(); ++index) {
      copies_[node.outputs[index]->id] = results[index];
      if (results[index]->name.empty()) results[index]->name = node.outputs[index]->name;
    }
    if (!results[0]->shape) {
      ++waiting_;
      has_branch_ |= node.op == "If";
    }
    return builder_.status();
  }

  // An If may yet be decided, and then the nodes after it need not wait.
  bool IsStuck() const { return waiting_ >= kMostWaitingNodes && !has_branch_; }

  // Null if nothing has made or used `value` yet.
  Value* Find(const Value* value) const { return copies_[value->id]; }

  Values CopiesOf(Values values) {
    for (Value*& value : values) {
      if (value == nullptr) continue;
      Value*& copy = copies_[value->id];
      if (copy == nullptr) copy = graph_.AddCopy(*value);  // A constant or a packed weight.
      value = copy;
    }
    return values;
  }

 private:
  Graph& graph_;
  Builder builder_;
  Values copies_;
  int waiting_ = 0;
  bool has_branch_ = false;
};

bool IsWeight(const Value& value) { return value.constant || value.packed; }

// The copied values that the outputs of `source` and its nodes from `first` on use. Nothing if
// one of those nodes makes an output whose shape could be told now, as the plan must report it.
std::optional<Values> ValuesToFeed(const Graph& source, const Node* first, const Copier& copier) {
  Values fed;
  std::vector<bool> seen(source.value_count());
  std::vector<bool> waits(source.value_count());
  const auto use = [&](Value* value) {
    if (value == nullptr || IsWeight(*value)) return false;
    const Value* copy = copier.Find(value);
    if (copy == nullptr) return static_cast<bool>(waits[value->id]);
    if (!seen[value->id]) fed.push_back(value);
    seen[value->id] = true;
    return !copy->shape;
  };
  for (const Node* node = first; node != nullptr; node = node->next) {
    bool waiting = false;
    for (Value* input : node->inputs) waiting |= use(input);
    for (const Value* output : node->outputs) {
      if (!waiting && output->output_uses > 0) return std::nullopt;
      waits[output->id] = waiting;
    }
  }
  for (Value* output : source.outputs()) use(output);
  return fed;
}

std::vector<std::optional<Shape>> ShapesOf(const Values& values) {
  std::vector<std::optional<Shape>> shapes;
  shapes.reserve(values.size());
  for (const Value* value : values) shapes.push_back(value->shape);
  return shapes;
}

// Gives the graph's inputs their shapes. Returns them, with constants in place of those that
// decide.
absl::StatusOr<Values> BindInputs(const Program& program, std::span<const TensorView> inputs,
                                  Graph& graph) {
  Values values = graph.inputs();
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Shape shape(inputs[index].shape.begin(), inputs[index].shape.end());
    NNMUX_RETURN_IF_ERROR(SetInputShape(*values[index], shape));
  }
  for (const size_t index : program.deciding_inputs) {
    Value*& input = values[index];
    input = graph.AddConstant(Tensor::Copy(input->type, *input->shape, inputs[index].data),
                              input->name);
  }
  return values;
}

// Copies the nodes of `tail` until too many of them wait, and adds the graph's outputs.
absl::Status CopyWhileUseful(Tail tail, Copier& copier, Specialized& result) {
  const Graph& source = *tail.graph;
  bool may_stop = true;
  for (; tail.first != nullptr; tail.first = tail.first->next) {
    NNMUX_RETURN_IF_ERROR(copier.Copy(*tail.first));
    if (!may_stop || !copier.IsStuck() || tail.first->next == nullptr) continue;
    may_stop = false;
    std::optional<Values> fed = ValuesToFeed(source, tail.first->next, copier);
    if (!fed) continue;
    for (const Value* output : source.outputs()) {
      const Value* copy = copier.Find(output);
      result.output_shapes.push_back(copy != nullptr ? copy->shape : output->shape);
    }
    result.tail = {tail.graph, tail.first->next, *std::move(fed)};
    break;
  }
  for (Value* output : copier.CopiesOf(result.tail ? result.tail->fed : source.outputs())) {
    result.graph.AddOutput(output);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Specialized> Specialize(const Program& program, std::span<const TensorView> inputs) {
  const Graph& source = *program.graph;
  Specialized result;
  Graph& graph = result.graph;
  const auto has_shape = [](const Value* input) { return input->shape.has_value(); };
  const bool learns = program.tail || !program.deciding_inputs.empty() ||
                      !std::all_of(source.inputs().begin(), source.inputs().end(), has_shape);
  if (!learns) {
    graph = source.Clone();
    NNMUX_RETURN_IF_ERROR(BindInputs(program, inputs, graph).status());
    result.output_shapes = ShapesOf(graph.outputs());
    return result;
  }

  for (const Value* input : source.inputs()) graph.AddInput(input->name, input->type, input->shape);
  NNMUX_ASSIGN_OR_RETURN(const Values bound, BindInputs(program, inputs, graph));
  Copier copier(graph);
  copier.Begin(source, source.inputs(), bound);
  if (program.tail) {
    for (const Node* node : source.Nodes()) NNMUX_RETURN_IF_ERROR(copier.Copy(*node));
    copier.Begin(*program.tail->graph, program.tail->fed, copier.CopiesOf(source.outputs()));
  }
  NNMUX_RETURN_IF_ERROR(
      CopyWhileUseful(program.tail.value_or(Tail{program.graph, source.first()}), copier, result));
  NNMUX_RETURN_IF_ERROR(OptimizeForCpu(graph));
  if (!result.tail) result.output_shapes = ShapesOf(graph.outputs());
  return result;
}

}  // namespace nnmux
