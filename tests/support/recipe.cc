#include "tests/support/recipe.h"

#include "graph/builder.h"
#include "tests/reference/evaluate.h"

namespace nnmux::testing {
namespace {

std::string Describe(const Attribute& attribute) {
  const Attribute::Data& data = attribute.data;
  if (const auto* number = std::get_if<int64_t>(&data)) return Cat(*number);
  if (const auto* number = std::get_if<float>(&data)) return Cat(*number);
  if (const auto* list = std::get_if<Ints>(&data)) return ToString(*list);
  return std::get<std::string>(data);
}

}  // namespace

Recipe::Id Recipe::Store(Tensor tensor, Source source) {
  entries_.push_back({std::move(tensor), source});
  return Id{entries_.size() - 1};
}

Recipe::Id Recipe::Input(Tensor tensor) { return Store(std::move(tensor), Source::kInput); }

Recipe::Id Recipe::Constant(Tensor tensor) { return Store(std::move(tensor), Source::kConstant); }

Recipe::Ids Recipe::Add(const std::string& op, const Ids& inputs, const Attributes& attributes) {
  std::vector<Tensor> operands;
  for (const Id id : inputs) {
    operands.push_back(tensor(id));
    entries_[static_cast<size_t>(id)].used = true;
  }
  Ids outputs;
  for (Tensor& result : reference::Evaluate(op, operands, attributes)) {
    outputs.push_back(Store(std::move(result), Source::kNode));
  }
  nodes_.push_back({{op, attributes, Cat("%", static_cast<size_t>(outputs[0]))}, inputs, outputs});
  return outputs;
}

void Recipe::ChooseOutputs(Dice& dice) {
  const int64_t rarity = dice.Pick({4, 10, 1000});
  for (const Call& node : nodes_) {
    for (const Id id : node.outputs) {
      if (!entries_[static_cast<size_t>(id)].used || dice.OneIn(rarity)) Output(id);
    }
  }
}

std::vector<Tensor> Recipe::Inputs() const {
  std::vector<Tensor> inputs;
  for (const Entry& entry : entries_) {
    if (entry.source == Source::kInput) inputs.push_back(entry.tensor);
  }
  return inputs;
}

std::vector<Tensor> Recipe::ExpectedOutputs() const {
  std::vector<Tensor> outputs;
  for (const Id id : outputs_) outputs.push_back(tensor(id));
  return outputs;
}

absl::StatusOr<Graph> Recipe::Build(bool with_input_shapes) const {
  Graph graph;
  Values values;
  for (const auto& [tensor, source, used] : entries_) {
    const auto shape = with_input_shapes ? std::optional(tensor.shape()) : std::nullopt;
    values.push_back(source == Source::kInput      ? graph.AddInput("", tensor.type(), shape)
                     : source == Source::kConstant ? graph.AddConstant(tensor)
                                                   : nullptr);
  }
  const auto value = [&](Id id) -> Value*& { return values[static_cast<size_t>(id)]; };
  Builder builder(graph);
  for (const Call& node : nodes_) {
    Values inputs;
    for (const Id id : node.inputs) inputs.push_back(value(id));
    const Values results = builder.Add(node.spec, inputs, node.outputs.size());
    for (size_t index = 0; index < results.size(); ++index)
      value(node.outputs[index]) = results[index];
  }
  NNMUX_RETURN_IF_ERROR(builder.status());
  for (const Id id : outputs_) graph.AddOutput(value(id));
  return graph;
}

std::string Recipe::Describe(const Ids& ids) const {
  std::string text;
  for (const Id id : ids) {
    const auto& [tensor, source, used] = entries_[static_cast<size_t>(id)];
    if (!text.empty()) text += ", ";
    if (tensor.type() == ElementType::kInt64) {
      text += nnmux::ToString(tensor.ToInts());
    } else if (source == Source::kConstant && tensor.shape().empty()) {
      text += Cat(tensor.DoubleAt(0));
    } else {
      const char* mark = source == Source::kInput      ? "input"
                         : source == Source::kConstant ? "constant"
                                                       : "%";
      text += Cat(mark, static_cast<size_t>(id), nnmux::ToString(tensor.shape()));
    }
  }
  return text;
}

std::string Recipe::ToString() const {
  std::string text;
  for (const Call& node : nodes_) {
    text += Cat(Describe(node.outputs), " = ", node.spec.op, "(", Describe(node.inputs), ")");
    for (const Attribute& attribute : node.spec.attributes.all()) {
      text += Cat(" ", attribute.name, "=", testing::Describe(attribute));
    }
    text += "\n";
  }
  return Cat(text, "outputs: ", Describe(outputs_), "\n");
}

}  // namespace nnmux::testing
