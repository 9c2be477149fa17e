// TFLite's operators that become If and Loop.
#include <limits>

#include "graph/import/tflite_node.h"

namespace nnmux {
namespace {

using enum ElementType;
using enum tflite::Builtin;

Values InputsLike(Graph& graph, const Values& values) {
  Values inputs;
  for (const Value* value : values) inputs.push_back(graph.AddInput("", value->type));
  return inputs;
}

// Empty after an error.
Values Run(TfliteNode& node, int64_t subgraph, Builder& builder, const Values& inputs) {
  if (!node.ok()) return {};
  absl::StatusOr<Values> outputs = AddTfliteSubgraph(node.file(), subgraph, builder, inputs);
  node.Fail(outputs.status());
  return std::move(outputs).value_or(Values{});
}

std::shared_ptr<const Graph> Finish(TfliteNode& node, Builder& builder, const Values& outputs) {
  node.Fail(builder.status());
  for (Value* output : outputs) builder.graph().AddOutput(output);
  builder.graph().RemoveUnused();
  return std::make_shared<Graph>(std::move(builder.graph()));
}

Values If(TfliteNode& node, std::string_view) {
  Value* condition = node.Stored(0);
  Values inputs = node.AllStored();
  if (!inputs.empty()) inputs.erase(inputs.begin());
  const auto branch = [&](int64_t subgraph) {
    Graph graph;
    Builder builder(graph);
    return Finish(node, builder, Run(node, subgraph, builder, InputsLike(graph, inputs)));
  };
  const auto& options = node.options<tflite::IfOptions>();
  const Attributes branches = {{"then_branch", branch(options.then_subgraph())},
                               {"else_branch", branch(options.else_subgraph())}};
  inputs.insert(inputs.begin(), condition);
  return node.builder().Add({"If", branches}, inputs, node.output_count());
}

// TFLite tests before each iteration, and Loop once before it starts and then after each.
Values While(TfliteNode& node, std::string_view) {
  const auto& options = node.options<tflite::WhileOptions>();
  const auto test = [&](Builder& builder, const Values& carried) {
    const Values result = Run(node, options.cond_subgraph(), builder, carried);
    if (result.size() == 1) return builder.Reshape(result[0], {});
    node.Fail(Invalid("the condition has ", result.size(), " outputs, expected 1"));
    return builder.Scalar(kBool, 0);
  };
  Values inputs = node.AllStored();
  const int64_t carried = std::ssize(inputs);
  Graph graph;
  Builder builder(graph);
  graph.AddInput("", kInt64);
  graph.AddInput("", kBool);
  Values results = Run(node, options.body_subgraph(), builder, InputsLike(graph, inputs));
  results.insert(results.begin(), test(builder, results));

  Value* forever = node.builder().Constant(Tensor::Scalar(std::numeric_limits<int64_t>::max()));
  inputs.insert(inputs.begin(), {forever, test(node.builder(), inputs)});
  return node.builder().Add(
      {"Loop", {{"body", Finish(node, builder, results)}, {"carried", carried}}}, inputs,
      node.output_count());
}

// The first of UNIDIRECTIONAL_SEQUENCE_LSTM's inputs for the input, forget, cell and output gates,
// and then its states.
enum LstmInput : size_t { kWeights = 1, kRecurrence = 5, kBiases = 12, kHidden = 18, kCell = 19 };

// A Loop's body that carries the hidden and cell states. Its invariants are every step's weighted
// input and the recurrent weights.
Values LstmStep(Builder& builder, float cell_clip) {
  Graph& graph = builder.graph();
  Value* step = graph.AddInput("", kInt64);
  Value* condition = graph.AddInput("", kBool);
  Value* hidden = graph.AddInput("", kFloat32);
  Value* cell = graph.AddInput("", kFloat32);
  Value* weighted = builder.Op("Gather", {graph.AddInput("", kFloat32), step});
  Value* recurrent = builder.Op("MatMul", {hidden, graph.AddInput("", kFloat32)});
  const Values gates =
      builder.Add({"Split", {{"axis", 1}}}, {builder.Op("Add", {weighted, recurrent})}, 4);
  const auto gated = [&](size_t gate, Value* value) {
    return builder.Op("Mul", {builder.Op("Sigmoid", {gates[gate]}), value});
  };
  cell = builder.Op("Add", {gated(1, cell), gated(0, builder.Op("Tanh", {gates[2]}))});
  if (cell_clip > 0) {
    cell = builder.Op(
        "Clip", {cell, builder.Scalar(kFloat32, -cell_clip), builder.Scalar(kFloat32, cell_clip)});
  }
  hidden = gated(3, builder.Op("Tanh", {cell}));
  return {condition, hidden, cell, hidden};
}

// Not ONNX's LSTM, which cannot clip the cell state, as converted Keras models do.
Values Lstm(TfliteNode& node, std::string_view) {
  const auto& options = node.options<tflite::UnidirectionalSequenceLSTMOptions>();
  bool plain = node.Has(kWeights) && options.activation() == tflite::Fused::TANH &&
               node.input(0).type == kFloat32 && node.input(kWeights).type != kUint8;
  for (const size_t extra : {9, 10, 11, 16, 17, 20, 21, 22, 23}) plain = plain && !node.Has(extra);
  if (!plain) {
    node.Fail(Unsupported("expected a float LSTM with tanh, and without coupled gates, peepholes, ",
                          "projection or layer normalisation"));
  }
  const auto all_gates = [&](size_t first, const Ints& permutation) {
    Values parts;
    for (size_t gate = 0; gate < 4; ++gate) parts.push_back(node.Real(first + gate, permutation));
    return node.Op("Concat", parts, {{"axis", -1}});
  };
  const Ints time_first = options.time_major() ? Ints{0, 1, 2} : Ints{1, 0, 2};
  Value* sequence = node.Real(0, time_first);
  Value* weighted = node.Op(
      "Add", {node.Op("MatMul", {sequence, all_gates(kWeights, {1, 0})}), all_gates(kBiases, {})});
  Value* steps =
      node.Op("Gather", {node.Op("Shape", {sequence}), node.builder().Scalar(kInt64, 0)});
  Value* batch = node.Op("Shape", {sequence}, {{"start", 1}, {"end", 2}});
  Value* state_shape =
      node.Op("Concat", {batch, node.Int64s({node.FixedExtent(kWeights, 0)})}, {{"axis", 0}});
  const auto state = [&](size_t index) {
    return node.Op("Reshape", {node.Stored(index), state_shape});
  };

  Graph graph;
  Builder builder(graph);
  builder.set_name(node.output().name);
  const auto body = Finish(node, builder, LstmStep(builder, options.cell_clip()));
  const Values results =
      node.builder().Add({"Loop", {{"body", body}, {"carried", 2}}},
                         {steps, node.builder().Scalar(kBool, 1), state(kHidden), state(kCell),
                          weighted, all_gates(kRecurrence, {1, 0})},
                         3);
  for (const size_t index : {kHidden, kCell}) {
    Value* shape = node.Op("Shape", {node.Stored(index)});
    node.Update(index, node.Op("Reshape", {results[index - kHidden], shape}));
  }
  return {node.builder().Transpose(results[2], time_first)};
}

constexpr TfliteLowering kLowerings[] = {
    {IF, If},
    {UNIDIRECTIONAL_SEQUENCE_LSTM, Lstm},
    {WHILE, While},
};

}  // namespace

std::span<const TfliteLowering> TfliteControlLowerings() { return kLowerings; }

}  // namespace nnmux
