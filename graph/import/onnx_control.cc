// The part of OnnxScope that imports If, Loop and Scan, whose subgraphs come to capture nothing.
#include <algorithm>
#include <limits>
#include <numeric>
#include <unordered_set>

#include "graph/import/onnx_scope.h"

namespace nnmux {
namespace {

using enum ElementType;

absl::StatusOr<std::vector<ElementType>> TypesOf(const Values& values) {
  std::vector<ElementType> types;
  for (const Value* value : values) {
    if (value == nullptr) return Invalid("input ", types.size(), " is missing");
    types.push_back(value->type);
  }
  return types;
}

void Append(Values& values, const Values& more) {
  values.insert(values.end(), more.begin(), more.end());
}

absl::StatusOr<Ints> ListForEach(const Attributes& attributes, std::string_view name,
                                 size_t count) {
  Ints list = attributes.IntList(name, Ints(count));
  if (list.size() == count) return list;
  return Invalid(name, " has ", list.size(), " entries, expected ", count);
}

// A Loop's body that hands `step` one slice of each of its scanned inputs. Its invariants are the
// rest of the step's inputs: the scanned ones, whole, and the captured ones.
absl::StatusOr<std::shared_ptr<const Graph>> ScanBody(const Graph& step, const NodeSpec& scan,
                                                      size_t states, size_t scanned) {
  NNMUX_ASSIGN_OR_RETURN(const Ints axes, ListForEach(scan.attributes, "scan_input_axes", scanned));
  NNMUX_ASSIGN_OR_RETURN(const Ints backwards,
                         ListForEach(scan.attributes, "scan_input_directions", scanned));
  auto body = std::make_shared<Graph>();
  Builder builder(*body);
  builder.set_name(scan.name);
  Value* iteration = body->AddInput("", kInt64);
  body->AddOutput(body->AddInput("", kBool));
  Values inputs;
  for (const Value* input : step.inputs()) inputs.push_back(body->AddInput("", input->type));
  for (size_t index = 0; index < scanned; ++index) {
    Value* position = iteration;
    if (backwards[index] != 0) position = builder.Op("Sub", {builder.Scalar(kInt64, -1), position});
    Value*& input = inputs[states + index];
    input = builder.Op("Gather", {input, position}, {{"axis", axes[index]}});
  }
  for (Value* output : builder.Inline(step, inputs)) body->AddOutput(output);
  NNMUX_RETURN_IF_ERROR(builder.status());
  return body;
}

// Loop stacks a scan output forwards along axis 0. `slice` declares one iteration's part.
absl::StatusOr<Value*> Restack(Builder& builder, Value* stacked, bool backwards, int64_t axis,
                               const onnx::ValueInfo& slice) {
  if (backwards) {
    stacked = builder.Op("Slice", {stacked, builder.Int64s({-1}),
                                   builder.Int64s({std::numeric_limits<int64_t>::min()}),
                                   builder.Int64s({0}), builder.Int64s({-1})});
  }
  if (axis == 0) return stacked;
  if (!slice.type().tensor_type().has_shape()) {
    return Unsupported("scan_output_axes needs the body to declare the rank of ",
                       Quoted(slice.name()));
  }
  Ints permutation(slice.type().tensor_type().shape().dim_size() + 1);
  NNMUX_ASSIGN_OR_RETURN(const int place, NormalizeAxis(axis, permutation.size()));
  std::iota(permutation.begin(), permutation.end(), 0);
  std::rotate(permutation.begin(), permutation.begin() + 1, permutation.begin() + place + 1);
  return builder.Transpose(stacked, permutation);
}

const onnx::Graph* FindSubgraph(const onnx::Node& node, std::string_view name) {
  for (const onnx::Attribute& attribute : node.attribute()) {
    if (attribute.name() == name && attribute.has_g()) return &attribute.g();
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<OnnxScope::Captures> OnnxScope::Capture(const onnx::Node& node) const {
  Captures captures;
  for (const std::string_view name : CapturedNames(node)) {
    NNMUX_ASSIGN_OR_RETURN(Value* const value, Find(name));
    NNMUX_RETURN_IF_ERROR(CheckTyped(value));
    captures.all.emplace_back(name, value);
    if (value != nullptr && !value->constant) captures.inputs.push_back(value);
  }
  return captures;
}

absl::StatusOr<std::shared_ptr<const Graph>> OnnxScope::ReadSubgraph(
    const onnx::Node& node, std::string_view attribute, const std::vector<ElementType>& types,
    const Captures& captures) {
  const onnx::Graph* message = FindSubgraph(node, attribute);
  if (message == nullptr) return Invalid("attribute ", Quoted(attribute), " is missing");
  NNMUX_RETURN_IF_ERROR(shared_.budget.Charge(4 * ImportBudget::kNodeBytes));
  auto graph = std::make_shared<Graph>();
  Builder builder(*graph);
  const absl::StatusOr<Values> outputs =
      OnnxScope(shared_, frame_, builder, depth_ + 1).AddSubgraphBody(*message, types, captures);
  if (!outputs.ok()) return WithContext(outputs.status(), attribute);
  for (Value* output : *outputs) graph->AddOutput(output);
  graph->RemoveUnused();
  return graph;
}

absl::StatusOr<Values> OnnxScope::AddSubgraphBody(const onnx::Graph& graph,
                                                  const std::vector<ElementType>& types,
                                                  const Captures& captures) {
  NNMUX_RETURN_IF_ERROR(AddInitializers(graph));
  std::vector<std::string_view> names;
  for (const onnx::ValueInfo& input : graph.input()) {
    if (!HasConstant(input.name())) names.push_back(input.name());
  }
  if (names.size() != types.size()) {
    return Invalid("has ", names.size(), " inputs, expected ", types.size());
  }
  for (size_t index = 0; index < names.size(); ++index) {
    NNMUX_RETURN_IF_ERROR(Define(names[index], builder_.graph().AddInput("", types[index])));
  }

  // Both of If's branches get every capture, but one may define a name that the other captures.
  std::unordered_set<std::string_view> computed;
  for (const onnx::Node& node : graph.node()) {
    computed.insert(node.output().begin(), node.output().end());
  }
  for (const auto& [name, outer] : captures.all) {
    Value* inner = nullptr;
    if (outer != nullptr) {
      inner = outer->constant ? builder_.Constant(*outer->constant)
                              : builder_.graph().AddInput("", outer->type);
    }
    if (values_.contains(name) || computed.contains(name)) continue;
    NNMUX_RETURN_IF_ERROR(Define(name, inner));
  }
  return AddBody(graph);
}

absl::StatusOr<Values> OnnxScope::AddIf(const onnx::Node& node, NodeSpec spec, Values inputs) {
  if (inputs.size() != 1) return Invalid("has ", inputs.size(), " inputs, expected 1");
  NNMUX_ASSIGN_OR_RETURN(const Captures captures, Capture(node));
  for (const std::string_view branch : {"then_branch", "else_branch"}) {
    NNMUX_ASSIGN_OR_RETURN(auto graph, ReadSubgraph(node, branch, {}, captures));
    spec.attributes.Set(branch, std::move(graph));
  }
  Append(inputs, captures.inputs);
  return builder_.Add(std::move(spec), std::move(inputs), node.output_size());
}

absl::StatusOr<Values> OnnxScope::AddLoop(const onnx::Node& node, NodeSpec spec, Values inputs) {
  if (inputs.size() < 2) inputs.resize(2);
  if (inputs[0] == nullptr) {
    inputs[0] = builder_.Constant(Tensor::Scalar(std::numeric_limits<int64_t>::max()));
  }
  // The body's condition still ends such a loop, as it does in ONNX Runtime.
  if (inputs[1] == nullptr) inputs[1] = builder_.Scalar(kBool, 1);
  NNMUX_ASSIGN_OR_RETURN(const std::vector<ElementType> types, TypesOf(inputs));
  NNMUX_ASSIGN_OR_RETURN(const Captures captures, Capture(node));
  NNMUX_ASSIGN_OR_RETURN(auto body, ReadSubgraph(node, "body", types, captures));
  spec.attributes.Set("body", std::move(body));
  spec.attributes.Set("carried", std::ssize(inputs) - 2);
  Append(inputs, captures.inputs);
  return builder_.Add(std::move(spec), std::move(inputs), node.output_size());
}

absl::StatusOr<Values> OnnxScope::AddScan(const onnx::Node& node, const NodeSpec& spec,
                                          Values inputs) {
  if (spec.version < 9) return Unsupported("opset ", spec.version, " is not supported for Scan");
  const int64_t scanned = spec.attributes.Int("num_scan_inputs");
  const int64_t states = std::ssize(inputs) - scanned;
  if (scanned < 1 || states < 0 || states > node.output_size()) {
    return Invalid("num_scan_inputs is ", scanned, ", which does not fit ", inputs.size(),
                   " inputs and ", node.output_size(), " outputs");
  }
  NNMUX_ASSIGN_OR_RETURN(const std::vector<ElementType> types, TypesOf(inputs));
  NNMUX_ASSIGN_OR_RETURN(const Captures captures, Capture(node));
  NNMUX_ASSIGN_OR_RETURN(const auto step, ReadSubgraph(node, "body", types, captures));
  NNMUX_ASSIGN_OR_RETURN(auto body, ScanBody(*step, spec, states, scanned));

  Value* first_axis = builder_.Scalar(
      kInt64, static_cast<double>(spec.attributes.IntList("scan_input_axes", {0}).front()));
  Value* length = builder_.Op("Gather", {builder_.Op("Shape", {inputs[states]}), first_axis});
  inputs.insert(inputs.begin(), {length, builder_.Scalar(kBool, 1)});
  Append(inputs, captures.inputs);
  Values results = builder_.Add({"Loop", {{"body", std::move(body)}, {"carried", states}}},
                                std::move(inputs), node.output_size());
  NNMUX_RETURN_IF_ERROR(builder_.status());

  const size_t stacked = results.size() - states;
  NNMUX_ASSIGN_OR_RETURN(const Ints axes,
                         ListForEach(spec.attributes, "scan_output_axes", stacked));
  NNMUX_ASSIGN_OR_RETURN(const Ints backwards,
                         ListForEach(spec.attributes, "scan_output_directions", stacked));
  const auto& slices = FindSubgraph(node, "body")->output();
  for (int index = 0; index < std::ssize(axes) && states + index < slices.size(); ++index) {
    Value*& result = results[states + index];
    NNMUX_ASSIGN_OR_RETURN(result, Restack(builder_, result, backwards[index] != 0, axes[index],
                                           slices[static_cast<int>(states) + index]));
  }
  return results;
}

}  // namespace nnmux
