#include "daemon/devices/intermediates.h"

#include "graph/operator.h"

namespace nnmux {
namespace {

// Their ports must fit in a message, and each is a tensor to bind.
constexpr size_t kMostIntermediates = 4096;

}  // namespace

absl::Status ExposeIntermediates(Model& model) {
  const Graph& graph = model.graph;
  Values exposed;
  const size_t own_outputs = model.outputs.size();
  for (const Node* node : graph.Nodes()) {
    if (node->definition != nullptr && node->definition->reshapes) continue;
    for (Value* output : node->outputs) {
      if (output->IsUnused() || SizeOf(output->type) == 0) continue;
      model.outputs.push_back({Cat("#", exposed.size(), " ", node->Label()), output->type});
      exposed.push_back(output);
    }
  }
  if (exposed.size() > kMostIntermediates) {
    return OverLimit("the model has ", exposed.size(), " intermediate tensors, and at most ",
                     kMostIntermediates, " can be made outputs");
  }
  Values outputs = graph.outputs();
  outputs.insert(outputs.begin() + static_cast<ptrdiff_t>(own_outputs), exposed.begin(),
                 exposed.end());
  model.graph = graph.Extract(graph.Nodes(), graph.inputs(), outputs);
  return absl::OkStatus();
}

}  // namespace nnmux
