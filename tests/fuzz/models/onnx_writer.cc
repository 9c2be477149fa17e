#include "tests/fuzz/models/onnx_writer.h"

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "tests/fuzz/models/sketch.h"

namespace nnmux::fuzz {
namespace {

onnx::Model EmptyModel() {
  onnx::Model model;
  model.set_ir_version(10);
  model.add_opset_import()->set_version(kNewestOpset);
  onnx::Opset& vendor = *model.add_opset_import();
  vendor.set_domain("com.microsoft");
  vendor.set_version(1);
  return model;
}

// Numbers with a point are floats.
Attribute::Data ParseAttribute(const std::string& text) {
  const bool real = text.find('.') != std::string::npos;
  if (absl::ascii_isalpha(text[0]) || text[0] == '.') return text;
  if (text[0] == '#') return *ParseSketches(Cat("_ ", text), {})[0].values[0].constant;
  if (text[0] != '[') return real ? Attribute::Data(std::stof(text)) : int64_t{std::stoll(text)};
  if (absl::ascii_isalpha(text[1])) {
    const std::string names = text.substr(1, text.size() - 2);
    return std::vector<std::string>(absl::StrSplit(names, ','));
  }
  const std::vector<double> numbers = ParseNumbers(text);
  if (real) return std::vector<float>(numbers.begin(), numbers.end());
  return Ints(numbers.begin(), numbers.end());
}

void AddConstant(const std::string& name, const Tensor& tensor, onnx::Graph& graph) {
  graph.add_initializer()->set_name(name);
  Write(tensor, *graph.mutable_initializer()->rbegin());
}

void WriteGraph(const std::vector<Sketch>& sketches, int which, onnx::Model& model,
                onnx::Graph& graph) {
  const Sketch& sketch = sketches.at(which);
  const auto name = [&](int64_t index) {
    return index == Sketch::kAbsent ? "" : Cat("g", which, "v", index);
  };
  for (const int64_t index : sketch.inputs) {
    Declare(name(index), sketch.values[index].type, sketch.values[index].shape, *graph.add_input());
  }
  for (int64_t index = 0; index < std::ssize(sketch.values); ++index) {
    if (const auto& tensor = sketch.values[index].constant)
      AddConstant(name(index), *tensor, graph);
  }
  for (const Sketch::Node& node : sketch.nodes) {
    onnx::Node& message = *graph.add_node();
    const std::pair<std::string, std::string> op = absl::StrSplit(node.op, '@');
    SetOperator(op.first, message);
    if (!op.second.empty()) model.mutable_opset_import(0)->set_version(std::stoi(op.second));
    for (const int64_t index : node.inputs) message.add_input(name(index));
    for (const int64_t index : node.outputs) message.add_output(name(index));
    for (const auto& [key, text] : node.attributes) {
      onnx::Attribute& attribute = *message.add_attribute();
      attribute.set_name(key);
      if (text[0] == '@') {
        WriteGraph(sketches, std::stoi(text.substr(1)), model, *attribute.mutable_g());
      } else {
        Write({key, ParseAttribute(text)}, attribute);
      }
    }
  }
  for (const int64_t index : sketch.outputs) graph.add_output()->set_name(name(index));
}

}  // namespace

void Write(const Tensor& tensor, onnx::Tensor& message) {
  message.set_data_type(static_cast<int32_t>(tensor.type()));
  message.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  message.set_raw_data(tensor.data(), tensor.byte_size());
}

void Declare(const std::string& name, ElementType type, const Shape& shape, onnx::ValueInfo& info) {
  info.set_name(name);
  onnx::Type::Tensor& declared = *info.mutable_type()->mutable_tensor_type();
  declared.set_elem_type(static_cast<int32_t>(type));
  declared.mutable_shape()->clear_dim();
  for (const int64_t extent : shape) declared.mutable_shape()->add_dim()->set_dim_value(extent);
}

void Write(const Attribute& attribute, onnx::Attribute& message) {
  using Message = onnx::Attribute;
  constexpr Message::Kind kKinds[] = {Message::INT,    Message::FLOAT,  Message::STRING,
                                      Message::INTS,   Message::FLOATS, Message::STRINGS,
                                      Message::TENSOR, Message::GRAPH};
  const Attribute::Data* data = &attribute.data;
  message.set_name(attribute.name);
  message.set_type(kKinds[data->index()]);
  if (const auto* number = std::get_if<int64_t>(data)) message.set_i(*number);
  if (const auto* number = std::get_if<float>(data)) message.set_f(*number);
  if (const auto* text = std::get_if<std::string>(data)) message.set_s(*text);
  if (const auto* tensor = std::get_if<Tensor>(data)) Write(*tensor, *message.mutable_t());
  if (const auto* list = std::get_if<Ints>(data)) {
    message.mutable_ints()->Assign(list->begin(), list->end());
  }
  if (const auto* list = std::get_if<std::vector<float>>(data)) {
    message.mutable_floats()->Assign(list->begin(), list->end());
  }
  if (const auto* list = std::get_if<std::vector<std::string>>(data)) {
    message.mutable_strings()->Assign(list->begin(), list->end());
  }
}

void SetOperator(std::string_view op, onnx::Node& node) {
  const size_t colons = op.find("::");
  const bool has_domain = colons != std::string_view::npos;
  node.set_domain(std::string(op.substr(0, has_domain ? colons : 0)));
  node.set_op_type(std::string(op.substr(has_domain ? colons + 2 : 0)));
}

std::string OnnxFromSketch(std::string_view text) {
  onnx::Model model = EmptyModel();
  WriteGraph(ParseSketches(text, ElementType::kInt64), 0, model, *model.mutable_graph());
  return model.SerializeAsString();
}

std::string OnnxFromGraph(const Graph& graph) {
  onnx::Model model = EmptyModel();
  onnx::Graph& message = *model.mutable_graph();
  std::set<const Value*> written;
  const auto name = [&](const Value* value) -> std::string {
    if (value == nullptr) return "";
    std::string text = Cat("v", value->id);
    if (value->constant && written.insert(value).second)
      AddConstant(text, *value->constant, message);
    return text;
  };
  for (const Value* input : graph.inputs()) {
    Declare(name(input), input->type, input->shape.value(), *message.add_input());
  }
  for (const Node* node : graph.Nodes()) {
    onnx::Node& copy = *message.add_node();
    SetOperator(node->op, copy);
    for (const Value* input : node->inputs) copy.add_input(name(input));
    for (const Value* output : node->outputs) copy.add_output(name(output));
    for (const Attribute& attribute : node->attributes.all())
      Write(attribute, *copy.add_attribute());
  }
  for (const Value* output : graph.outputs()) message.add_output()->set_name(name(output));
  return model.SerializeAsString();
}

}  // namespace nnmux::fuzz
