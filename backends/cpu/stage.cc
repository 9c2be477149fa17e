#include "backends/cpu/stage.h"

#include <algorithm>
#include <atomic>

#include "backends/cpu/optimize.h"
#include "backends/cpu/specialize.h"
#include "graph/growth.h"

namespace nnmux {
namespace {

// Roughly a node with its values, its work and its report.
constexpr size_t kBytesPerNode = 1024;
// A stage may have to pack weights that waited for shapes, which at most quadruples them.
constexpr size_t kGrowthPerModelByte = 4;

std::atomic<uint64_t> next_program_id = 0;

bool HasAllInputShapes(const Node* node) {
  return std::all_of(node->inputs.begin(), node->inputs.end(),
                     [](const Value* input) { return input == nullptr || input->shape; });
}

// The values from outside that `nodes` and the graph's outputs need, but for the loop's.
Values ValuesCrossing(const Graph& graph, const std::vector<Node*>& nodes) {
  Values crossing;
  std::vector<bool> seen(graph.value_count());
  const auto add = [&](const Values& values) {
    for (Value* value : values) {
      if (value == nullptr || !value->shape || value->constant || value->packed) continue;
      if (!seen[value->id]) crossing.push_back(value);
      seen[value->id] = true;
    }
  };
  for (const Node* node : nodes) add(node->inputs);
  add(graph.outputs());
  return crossing;
}

// The positions in `inputs` of the values that are all that some node of `nodes` waits for.
std::vector<size_t> DecidingInputs(const Graph& graph, const std::vector<Node*>& nodes,
                                   const Values& inputs) {
  std::vector<bool> decides(graph.value_count());
  for (const Node* node : nodes) {
    if (!HasAllInputShapes(node)) continue;
    for (size_t index = 0; index < node->inputs.size(); ++index) {
      if (node->inputs[index] != nullptr && node->definition->control_inputs.Has(index)) {
        decides[node->inputs[index]->id] = true;
      }
    }
  }
  std::vector<size_t> positions;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (decides[inputs[index]->id]) positions.push_back(index);
  }
  return positions;
}

// Gives `stage` a loop and a rest for the `waiting` nodes, and returns the values that they need.
absl::StatusOr<Values> Defer(const Graph& graph, std::vector<Node*> waiting, ResultsGo destination,
                             Stage& stage) {
  Values needed;
  Values rest_inputs;
  if (!waiting.empty() && waiting.front()->op == "Loop") {
    const Node& first = *waiting.front();
    stage.loop = {first.Label(),
                  Program(first.attributes.FindGraph("body"), {}, ResultsGo::kAnywhere),
                  static_cast<size_t>(first.attributes.Int("carried")), first.inputs.size(),
                  first.outputs.size()};
    needed = first.inputs;
    rest_inputs = first.outputs;
    waiting.erase(waiting.begin());
  }
  for (Value* value : ValuesCrossing(graph, waiting)) {
    needed.push_back(value);
    rest_inputs.push_back(value);
  }
  std::vector<size_t> deciding = DecidingInputs(graph, waiting, rest_inputs);
  if (!stage.loop && deciding.empty() && !waiting.empty()) {
    return Unsupported(waiting.front()->Label(), ": this form of the operator is not supported");
  }
  stage.rest.emplace(std::make_shared<Graph>(graph.Extract(waiting, rest_inputs, graph.outputs())),
                     std::move(deciding), destination);
  return needed;
}

absl::StatusOr<Stage> SpecializeAndSchedule(const Program& program,
                                            std::span<const TensorView> inputs,
                                            const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(Specialized specialized, Specialize(program, inputs));
  const Graph& graph = specialized.graph;
  std::vector<Node*> ready;
  std::vector<Node*> waiting;
  for (Node* node : graph.Nodes()) (node->HasShapes() ? ready : waiting).push_back(node);

  Stage stage;
  stage.output_shapes = std::move(specialized.output_shapes);
  stage.own_bytes = (ready.size() + waiting.size() + 1) * kBytesPerNode;
  Values results = graph.outputs();
  if (!waiting.empty() || specialized.tail) {
    NNMUX_ASSIGN_OR_RETURN(results, Defer(graph, std::move(waiting), program.destination, stage));
    stage.rest->tail = std::move(specialized.tail);
    stage.rest->model_bytes = program.model_bytes;
    if (stage.loop) stage.loop->body.model_bytes = program.model_bytes;
  }
  const ResultsGo destination = stage.rest ? ResultsGo::kAnywhere : program.destination;
  NNMUX_ASSIGN_OR_RETURN(stage.schedule,
                         MakeSchedule(graph, ready, results, destination, environment));
  return stage;
}

}  // namespace

Program::Program(std::shared_ptr<const Graph> optimized, std::vector<size_t> decisive,
                 ResultsGo results_go)
    : graph(std::move(optimized)),
      deciding_inputs(std::move(decisive)),
      destination(results_go),
      id(next_program_id++),
      weight_bytes(WeightBytes(*graph)),
      model_bytes(weight_bytes) {}

absl::StatusOr<Stage> MakeStage(const Program& program, std::span<const TensorView> inputs,
                                const Environment& environment) {
  const GrowthLimit limit(GrowthLimit::kBase + kGrowthPerModelByte * program.model_bytes);
  const int64_t grown_before = GrowthLimit::grown();
  NNMUX_ASSIGN_OR_RETURN(Stage stage, SpecializeAndSchedule(program, inputs, environment));
  // The specialised graph has gone by now, and only what the stage keeps is left.
  stage.own_bytes += std::max<int64_t>(GrowthLimit::grown() - grown_before, 0);
  return stage;
}

}  // namespace nnmux
