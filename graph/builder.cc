#include "graph/builder.h"

#include <algorithm>
#include <numeric>

#include "graph/growth.h"
#include "graph/operator.h"

namespace nnmux {
namespace {

// Folding may turn small constants into large ones (Expand, ConstantOfShape, Tile). Past this much
// growth in one pass, such nodes are left to run, in memory that plans account for.
constexpr size_t kMostFoldedGrowth = size_t{64} << 20;
// Widening weights (int8 or fp16 to fp32) is in proportion to the model, so it is not counted.
constexpr size_t kFreeGrowthFactor = 4;
// Shape arithmetic is folded whatever else has been.
constexpr size_t kAlwaysFolded = 1024;
constexpr size_t kReadPerNanosecond = 4;
// Rewrites search a node's inputs once for each, so their time grows with the square of this.
constexpr size_t kMostInputs = 16'384;

std::string_view KindName(AttributeKind kind) {
  constexpr std::string_view kNames[] = {
      "an integer",       "a float",           "a string", "a list of integers",
      "a list of floats", "a list of strings", "a tensor", "a graph"};
  return kNames[static_cast<size_t>(kind)];
}

absl::Status CheckCount(size_t count, Operator::Arity arity, std::string_view what) {
  if (std::cmp_greater_equal(count, arity.least) && std::cmp_less_equal(count, arity.most)) {
    return absl::OkStatus();
  }
  return Invalid("has ", count, " ", what, ", expected ", arity.least,
                 arity.most == arity.least              ? ""
                 : arity.most == Operator::Arity::kMany ? " or more"
                                                        : Cat(" to ", arity.most));
}

absl::Status CheckAttributes(const Operator& op, const Attributes& attributes) {
  for (const Attribute& attribute : attributes.all()) {
    const auto spec = std::find_if(op.attributes.begin(), op.attributes.end(),
                                   [&](const auto& known) { return known.name == attribute.name; });
    if (spec == op.attributes.end()) {
      return Unsupported("attribute ", Quoted(attribute.name), " is not supported");
    }
    if (spec->kind != attribute.kind()) {
      return Invalid("attribute ", Quoted(attribute.name), " is ", KindName(attribute.kind()),
                     ", expected ", KindName(spec->kind));
    }
  }
  for (const Operator::AttributeSpec& spec : op.attributes) {
    if (spec.required && !attributes.Has(spec.name)) {
      return Invalid("attribute ", Quoted(spec.name), " is missing");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckDraft(const Operator& op, const Draft& draft) {
  if (draft.version < op.since) {
    return Unsupported("opset ", draft.version, " is not supported for this operator, expected ",
                       op.since, " or later");
  }
  NNMUX_RETURN_IF_ERROR(CheckCount(draft.inputs.size(), op.inputs, "inputs"));
  NNMUX_RETURN_IF_ERROR(CheckCount(draft.output_count, op.outputs, "outputs"));
  const size_t needed =
      op.inputs.most == Operator::Arity::kMany ? draft.inputs.size() : op.inputs.least;
  for (size_t index = 0; index < draft.inputs.size(); ++index) {
    const Value* input = draft.inputs[index];
    if (input == nullptr && index < needed) return Invalid("input ", index, " is missing");
    if (input != nullptr && SizeOf(input->type) == 0) {
      return Unsupported("input ", index, " is ", Name(input->type), ", which is not supported");
    }
  }
  return CheckAttributes(op, draft.attributes);
}

absl::Status InferTypes(const Operator& op, Node& node) {
  if (op.infer_types != nullptr) return op.infer_types(node);
  for (Value* output : node.outputs) output->type = node.inputs[0]->type;
  return absl::OkStatus();
}

}  // namespace

Builder::Builder(Graph& graph, Evaluator evaluator)
    : graph_(graph), evaluator_(std::move(evaluator)) {}

void Builder::InsertBefore(Node* node) {
  before_ = node;
  name_ = node != nullptr ? node->name : "";
  op_ = node != nullptr ? node->op : "";
}

void Builder::Fail(const absl::Status& status) {
  if (!ok() || status.ok()) return;
  status_ = op_.empty() ? status : WithContext(status, NodeLabel(name_, op_));
}

Values Builder::Placeholders(size_t count) {
  Values values(count);
  for (Value*& value : values) value = graph_.AddValue();
  return values;
}

Values Builder::Add(NodeSpec spec, Values inputs, size_t output_count) {
  if (!ok()) return Placeholders(output_count);
  if (spec.name.empty()) spec.name = name_;
  // Errors inside a lowering name the operator that the model has, not the ones it becomes.
  std::string outer_name = std::exchange(name_, spec.name);
  std::string outer_op = std::exchange(op_, op_.empty() ? spec.op : op_);

  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  const Operator* op = FindOperator(spec.op);
  Draft draft{std::move(spec), std::move(inputs), output_count, {}};
  if (output_count == 0) Fail(Invalid("has no outputs"));
  if (draft.inputs.size() > kMostInputs) {
    Fail(OverLimit("has ", draft.inputs.size(), " inputs, over the limit of ", kMostInputs));
  }
  Fail(GrowthLimit::Check());
  if (op != nullptr) {
    Fail(CheckDraft(*op, draft));
    if (ok() && op->lower != nullptr) op->lower(*this, draft);
    draft.version = kNewestOpset;
  }
  Values results = std::move(draft.results);
  if (ok() && results.empty()) {
    Values edges = std::move(draft.inputs);
    const size_t count = draft.output_count;
    results = Insert(op, std::move(draft), std::move(edges), count);
  }
  if (results.size() < output_count) Fail(Unsupported(output_count, " outputs are not supported"));
  if (!ok()) results = Placeholders(output_count);
  results.resize(output_count);

  name_ = std::move(outer_name);
  op_ = std::move(outer_op);
  return results;
}

Values Builder::Insert(const Operator* op, NodeSpec spec, Values inputs, size_t output_count) {
  Node& node =
      *graph_.Insert(std::move(spec), std::move(inputs), Placeholders(output_count), before_);
  node.definition = op;
  if (op == nullptr) return node.outputs;
  Fail(InferTypes(*op, node));
  if (ok()) status_ = InferShapes(node);
  Values constants = Evaluate(node);
  if (constants.empty()) return node.outputs;
  graph_.Remove(node);  // Its inputs stay whole: the caller may use them again.
  return constants;
}

Value* Builder::Op(std::string_view op, Values inputs, Attributes attributes) {
  return Add({std::string(op), std::move(attributes)}, std::move(inputs), 1)[0];
}

Value* Builder::Transpose(Value* input, const Ints& permutation) {
  Ints combined = permutation;
  if (const Node* earlier = input->ProducerIf("Transpose")) {
    if (const Ints first = earlier->attributes.IntList("perm"); first.size() == combined.size()) {
      combined = Permuted(first, permutation);
      input = earlier->inputs[0];
    }
  }
  if (std::is_sorted(combined.begin(), combined.end())) return input;
  return Op("Transpose", {input}, {{"perm", combined}});
}

Value* Builder::Reshape(Value* input, const Shape& shape) {
  if (input->shape == shape) return input;
  return Op("Reshape", {input, Int64s(shape)}, {{"allowzero", 1}});
}

Values Builder::Inline(const Graph& subgraph, const Values& inputs) {
  Values copies(subgraph.value_count());
  for (size_t index = 0; index < inputs.size(); ++index) {
    copies[subgraph.inputs()[index]->id] = inputs[index];
  }
  const auto copy_all = [&](Values values) {
    for (Value*& value : values) {
      if (value == nullptr) continue;
      Value*& copy = copies[value->id];
      if (copy == nullptr) copy = graph_.AddCopy(*value);  // A constant or a packed weight.
      value = copy;
    }
    return values;
  };
  std::string outer_op = std::exchange(op_, "");
  for (const Node* node : subgraph.Nodes()) {
    const Values results = Add(*node, copy_all(node->inputs), node->outputs.size());
    for (size_t index = 0; index < results.size(); ++index) {
      copies[node->outputs[index]->id] = results[index];
      if (node->definition == nullptr) results[index]->type = node->outputs[index]->type;
    }
  }
  op_ = std::move(outer_op);
  return copy_all(subgraph.outputs());
}

bool Builder::Replace(Node& node, const Values& results) {
  if (!ok()) return true;
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    Value* old = node.outputs[index];
    if (old->IsUnused()) continue;
    if (results[index]->name.empty()) results[index]->name = old->name;
    graph_.ReplaceUses(old, results[index]);
  }
  if (before_ == &node) before_ = node.next;
  graph_.RemoveIfUnused(node);
  return true;
}

bool Builder::Fold(Node& node) {
  // A large pattern that only leaves the graph is quicker to fill in than to copy from a constant.
  if (node.definition != nullptr && node.definition->reads_only_shape && node.HasShapes() &&
      node.output()->consumers.empty() && node.output()->byte_size() > kAlwaysFolded) {
    return false;
  }
  const Values constants = Evaluate(node);
  return !constants.empty() && Replace(node, constants);
}

Values Builder::Evaluate(const Node& node) {
  if (!ok() || !evaluator_ || node.definition == nullptr || !node.HasShapes()) return {};
  size_t input_bytes = 0;
  for (const Value* input : node.inputs) {
    if (input == nullptr) continue;
    if (!input->constant && !node.definition->reads_only_shape) return {};
    input_bytes += input->byte_size();
  }
  if (node.definition->reshapes) {
    return {Constant(node.constant(0)->Reshaped(node.output_shape()))};
  }
  if (node.definition->keeps_constants_narrow) return {};

  size_t output_bytes = 0;
  for (const Value* output : node.outputs) output_bytes += output->byte_size();
  if (output_bytes > kAlwaysFolded && !GrowthLimit::HasSpare(output_bytes)) return {};
  // Kernels read whole inputs in steps that they cannot divide, such as a sum along one line.
  const size_t reading = node.definition->reads_only_shape ? 0 : input_bytes / kReadPerNanosecond;
  if (reading > kAlwaysFolded && !GrowthLimit::HasSpareTime(reading)) return {};
  if (output_bytes > std::max(input_bytes * kFreeGrowthFactor, kAlwaysFolded)) {
    if (output_bytes > kMostFoldedGrowth - folded_growth_) return {};
    folded_growth_ += output_bytes;
  }
  GrowthLimit::Spend(reading);
  Fail(GrowthLimit::Check(output_bytes));
  if (!status_.ok()) return {};
  absl::StatusOr<std::vector<Tensor>> tensors = evaluator_(node);
  if (!tensors.ok()) {
    if (!absl::IsUnimplemented(tensors.status())) status_ = tensors.status();
    return {};
  }
  Values constants;
  for (Tensor& tensor : *tensors) constants.push_back(Constant(std::move(tensor)));
  return constants;
}

Ints Inverse(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) inverse[permutation[axis]] = axis;
  return inverse;
}

Ints Permuted(const Ints& values, const Ints& permutation) {
  Ints result;
  for (const int64_t axis : permutation) result.push_back(values[axis]);
  return result;
}

Ints ToChannelsLast(size_t rank) {
  Ints permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return permutation;
}

}  // namespace nnmux
