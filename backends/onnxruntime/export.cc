#include "backends/onnxruntime/export.h"

#include <algorithm>
#include <climits>
#include <map>
#include <unordered_map>

#include "graph/import/onnx.pb.h"
#include "graph/whole_onnx.h"

namespace nnmux::onnxruntime {
namespace {

constexpr int kIrVersion = 10;
// Built-in operators are in their newest form, which means the same from this opset on. ONNX
// Runtime itself refuses an attribute or a type that came later.
constexpr int kOldestOpsetOfNewestForms = 21;
// Shapes, axes and scales, which decide whether a node is valid.
constexpr int64_t kMostSampledElements = 64;

// The domain, which is empty for the default one, and the rest.
std::pair<std::string, std::string> SplitName(const std::string& op) {
  const size_t colons = op.rfind("::");
  if (colons == std::string::npos) return {"", op};
  return {op.substr(0, colons), op.substr(colons + 2)};
}

void Write(const Tensor& tensor, onnx::Tensor& message) {
  message.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  message.set_data_type(static_cast<int>(tensor.type()));
  message.set_raw_data(tensor.data(), tensor.byte_size());
}

void Write(const Attribute& attribute, onnx::Attribute& message) {
  const Attribute::Data& data = attribute.data;
  message.set_name(attribute.name);
  switch (attribute.kind()) {
    case AttributeKind::kInt:
      message.set_i(std::get<int64_t>(data));
      return message.set_type(onnx::Attribute::INT);
    case AttributeKind::kFloat:
      message.set_f(std::get<float>(data));
      return message.set_type(onnx::Attribute::FLOAT);
    case AttributeKind::kString:
      message.set_s(std::get<std::string>(data));
      return message.set_type(onnx::Attribute::STRING);
    case AttributeKind::kInts:
      for (const int64_t value : std::get<Ints>(data)) message.add_ints(value);
      return message.set_type(onnx::Attribute::INTS);
    case AttributeKind::kFloats:
      for (const float value : std::get<std::vector<float>>(data)) message.add_floats(value);
      return message.set_type(onnx::Attribute::FLOATS);
    case AttributeKind::kStrings:
      for (const auto& value : std::get<std::vector<std::string>>(data)) message.add_strings(value);
      return message.set_type(onnx::Attribute::STRINGS);
    case AttributeKind::kTensor:
      Write(std::get<Tensor>(data), *message.mutable_t());
      return message.set_type(onnx::Attribute::TENSOR);
    case AttributeKind::kGraph:  // Refused by CheckExportable().
      return;
  }
}

class Writer {
 public:
  explicit Writer(int opset) : opsets_{{"", opset}} {}

  void AddInput(const Value* value, bool with_shape) {
    const std::string name = Cat("input", file_.inputs.size());
    names_.emplace(value, name);
    file_.inputs.push_back(name);
    onnx::Type::Tensor& type = Declare(name, *value, *graph().add_input());
    if (!with_shape || !value->shape) return;
    onnx::Type::Shape& shape = *type.mutable_shape();
    for (const int64_t extent : *value->shape) shape.add_dim()->set_dim_value(extent);
  }

  void AddNode(const Node& node, const std::string& name) {
    const auto [domain, op] = SplitName(node.op);
    opsets_.emplace(domain, node.version);
    onnx::Node& message = *graph().add_node();
    message.set_name(name);
    message.set_domain(domain);
    message.set_op_type(op);
    for (const Attribute& attribute : node.attributes.all())
      Write(attribute, *message.add_attribute());
    for (const Value* input : node.inputs) message.add_input(input != nullptr ? NameOf(input) : "");
    for (const Value* output : node.outputs) message.add_output(NameOf(output));
  }

  // Through an Identity, since ONNX's outputs must be distinct and computed.
  void AddOutput(const Value* value) {
    const std::string& name = file_.outputs.emplace_back(Cat("output", file_.outputs.size()));
    onnx::Node& identity = *graph().add_node();
    identity.set_op_type("Identity");
    identity.add_input(NameOf(value));
    identity.add_output(name);
    Declare(name, *value, *graph().add_output());
  }

  absl::StatusOr<OnnxFile> Finish() && {
    model_.set_ir_version(kIrVersion);
    for (const auto& [domain, version] : opsets_) {
      onnx::Opset& opset = *model_.add_opset_import();
      opset.set_domain(domain);
      opset.set_version(version);
    }
    const size_t size = model_.ByteSizeLong();
    if (size > INT_MAX) return Unsupported("its nodes have more than 2 GiB of weights");
    NNMUX_ASSIGN_OR_RETURN(file_.bytes,
                           Tensor::Allocate(ElementType::kUint8, {static_cast<int64_t>(size)}));
    model_.SerializeWithCachedSizesToArray(file_.bytes.mutable_data<uint8_t>());
    return std::move(file_);
  }

 private:
  onnx::Graph& graph() { return *model_.mutable_graph(); }

  static onnx::Type::Tensor& Declare(const std::string& name, const Value& value,
                                     onnx::ValueInfo& info) {
    info.set_name(name);
    onnx::Type::Tensor& type = *info.mutable_type()->mutable_tensor_type();
    type.set_elem_type(static_cast<int>(value.type));
    return type;
  }

  const std::string& NameOf(const Value* value) {
    const auto [entry, is_new] = names_.emplace(value, Cat("value", names_.size()));
    if (is_new && value->constant) {
      onnx::Tensor& initializer = *graph().add_initializer();
      initializer.set_name(entry->second);
      Write(*value->constant, initializer);
    }
    return entry->second;
  }

  onnx::Model model_;
  std::map<std::string, int> opsets_;
  std::unordered_map<const Value*, std::string> names_;
  OnnxFile file_;
};

OnnxFile Unwrap(const Node& node) {
  OnnxFile file{.inputs = node.attributes.StringList("inputs"),
                .outputs = node.attributes.StringList("outputs")};
  size_t place = file.inputs.size();
  file.bytes = *node.constant(place);
  for (const std::string& name : node.attributes.StringList("locations")) {
    file.external_files.emplace_back(name, *node.constant(++place));
  }
  return file;
}

}  // namespace

int OpsetFor(const Graph& graph, int newest) {
  for (const Node* node = graph.first(); node != nullptr; node = node->next) {
    if (node->definition == nullptr && SplitName(node->op).first.empty()) return node->version;
  }
  return newest;
}

absl::Status CheckExportable(const Node& node, int opset) {
  const std::string domain = SplitName(node.op).first;
  if (domain == "nnmux") return Unsupported("the operator is nnmux's own");
  if (std::ranges::count(node.attributes.all(), AttributeKind::kGraph, &Attribute::kind) > 0) {
    return Unsupported("it takes subgraphs only as part of a whole ONNX file");
  }
  const bool fits = node.definition != nullptr ? opset >= kOldestOpsetOfNewestForms
                                               : !domain.empty() || node.version == opset;
  return fits ? absl::OkStatus() : Unsupported("it cannot be written in opset ", opset);
}

absl::StatusOr<OnnxFile> ToOnnx(const Graph& graph, int opset) {
  if (graph.first() != nullptr && graph.first()->op == kWholeOnnx) return Unwrap(*graph.first());
  Writer writer(opset);
  for (const Value* input : graph.inputs()) writer.AddInput(input, /*with_shape=*/true);
  size_t count = 0;
  for (const Node* node : graph.Nodes()) {
    NNMUX_RETURN_IF_ERROR(WithContext(CheckExportable(*node, opset), node->Label()));
    writer.AddNode(*node, Cat(node->name, "#", count++));  // Names must be distinct.
  }
  for (const Value* output : graph.outputs()) writer.AddOutput(output);
  return std::move(writer).Finish();
}

absl::StatusOr<OnnxFile> SampleOf(const Node& node, int opset) {
  NNMUX_RETURN_IF_ERROR(CheckExportable(node, opset));
  Writer writer(opset);
  for (const Value* input : node.inputs) {
    if (input == nullptr || (input->constant && input->count() <= kMostSampledElements)) continue;
    writer.AddInput(input, /*with_shape=*/false);
  }
  writer.AddNode(node, "");
  for (const Value* output : node.outputs) {
    if (!output->IsUnused()) writer.AddOutput(output);
  }
  return std::move(writer).Finish();
}

}  // namespace nnmux::onnxruntime
