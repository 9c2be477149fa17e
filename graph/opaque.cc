#include "graph/opaque.h"

#include "graph/port_shape.h"

namespace nnmux {
namespace {

// Its inputs are the model's, and then a constant for each file.
constexpr char kOpaque[] = "nnmux::Opaque";

}  // namespace

absl::StatusOr<OpaqueModel> OpaqueModel::Of(const Graph& graph, std::string_view format) {
  const Node* const node = graph.first();
  if (node == nullptr || node->op != kOpaque || node->attributes.String("format") != format) {
    return Unsupported("it runs only models in the format ", Quoted(format));
  }
  OpaqueModel model{std::string(format)};
  size_t position = graph.inputs().size();
  for (std::string& name : node->attributes.StringList("names"))
    model.files.push_back({std::move(name), *node->constant(position++)});
  const std::vector<std::string> keys = node->attributes.StringList("keys");
  const std::vector<std::string> values = node->attributes.StringList("values");
  for (size_t index = 0; index < keys.size(); ++index) model.settings[keys[index]] = values[index];
  return model;
}

Graph OpaqueModel::ToGraph(const OpaqueFacts& ports) const {
  Graph graph;
  Values inputs;
  for (const Port& port : ports.inputs)
    inputs.push_back(graph.AddInput(port.name, port.type, FixedShape(port)));
  std::vector<std::string> names;
  for (const File& file : files) {
    names.push_back(file.name);
    inputs.push_back(graph.AddConstant(file.bytes));
  }
  Values outputs;
  for (const Port& port : ports.outputs) {
    Value* const output = outputs.emplace_back(graph.AddValue(port.type));
    output->name = port.name;
    output->shape = FixedShape(port);
    graph.AddOutput(output);
  }
  if (outputs.empty()) outputs.push_back(graph.AddValue(ElementType::kUint8));
  std::vector<std::string> keys;
  std::vector<std::string> values;
  for (const auto& [key, value] : settings) {
    keys.push_back(key);
    values.push_back(value);
  }
  const Attributes attributes{
      {"format", format}, {"names", names}, {"keys", keys}, {"values", values}};
  graph.Insert({kOpaque, attributes, "the whole model"}, std::move(inputs), std::move(outputs));
  return graph;
}

}  // namespace nnmux
