#include "graph/import/onnx_whole.h"

#include <set>

#include "graph/import/constants.h"
#include "graph/import/ports.h"
#include "graph/self_contained.h"
#include "graph/whole_onnx.h"

namespace nnmux {
namespace {

// ONNX Runtime takes a tensor's offset to be an address if its location is "*/_ORT_MEM_ADDR_/*",
// or in later versions "*/_ORT_NATIVE_ENDIAN_MEM_ADDR_/*".
constexpr std::string_view kAddressLocation = "*/_ORT_";

// Its parser skips a value that it does not know, which here can have replaced "external".
bool MayBeExternal(const onnx::Tensor& tensor) { return tensor.data_location() != 0; }

absl::Status CheckInternal(const onnx::Tensor& tensor) {
  if (!MayBeExternal(tensor)) return absl::OkStatus();
  return Unsupported("tensor ", Quoted(tensor.name()),
                     ": only the main graph's weights may be external");
}

absl::Status CheckInternal(const onnx::SparseTensor& tensor) {
  NNMUX_RETURN_IF_ERROR(CheckInternal(tensor.values()));
  return CheckInternal(tensor.indices());
}

// All but its dense initializers. The parser has limited the depth.
absl::Status CheckBody(const onnx::Graph& graph);

absl::Status CheckAttribute(const onnx::Attribute& attribute) {
  if (attribute.tensors_size() + attribute.graphs_size() + attribute.sparse_tensors_size() > 0) {
    return Unsupported("attribute ", Quoted(attribute.name()),
                       ": lists of tensors or graphs are not supported");
  }
  if (attribute.has_s() || attribute.strings_size() > 0 || attribute.has_ref_attr_name()) {
    NNMUX_RETURN_IF_ERROR(RefuseTextAttribute(attribute.name()));
  }
  NNMUX_RETURN_IF_ERROR(CheckInternal(attribute.t()));
  NNMUX_RETURN_IF_ERROR(CheckInternal(attribute.sparse_tensor()));
  if (!attribute.has_g()) return absl::OkStatus();
  for (const onnx::Tensor& tensor : attribute.g().initializer()) {
    NNMUX_RETURN_IF_ERROR(CheckInternal(tensor));
  }
  return CheckBody(attribute.g());
}

absl::Status CheckNodes(const google::protobuf::RepeatedPtrField<onnx::Node>& nodes) {
  for (const onnx::Node& node : nodes) {
    absl::Status status = RefuseCompiledContext(node.op_type());
    for (const onnx::Attribute& attribute : node.attribute())
      status.Update(CheckAttribute(attribute));
    if (!status.ok()) return WithContext(status, NodeLabel(node.name(), node.op_type()));
  }
  return absl::OkStatus();
}

absl::Status CheckBody(const onnx::Graph& graph) {
  for (const onnx::SparseTensor& tensor : graph.sparse_initializer()) {
    NNMUX_RETURN_IF_ERROR(CheckInternal(tensor));
  }
  return CheckNodes(graph.node());
}

absl::Status CheckFile(const onnx::Model& file) {
  for (const onnx::Function& function : file.functions()) {
    for (const onnx::Attribute& attribute : function.attribute_proto()) {
      NNMUX_RETURN_IF_ERROR(CheckAttribute(attribute));
    }
    NNMUX_RETURN_IF_ERROR(CheckNodes(function.node()));
  }
  return CheckBody(file.graph());
}

absl::StatusOr<std::set<std::string>> ExternalLocations(const onnx::Graph& graph) {
  std::set<std::string> locations;
  for (const onnx::Tensor& tensor : graph.initializer()) {
    if (!MayBeExternal(tensor)) continue;
    for (const onnx::Entry& entry : tensor.external_data()) {
      if (entry.key() != "location") continue;
      if (entry.value().find(kAddressLocation) != std::string::npos) {
        return Invalid("tensor ", Quoted(tensor.name()), ": its location names memory, not a file");
      }
      locations.insert(entry.value());
    }
  }
  return locations;
}

}  // namespace

absl::StatusOr<Model> ImportWholeOnnx(const onnx::Model& file, std::span<const std::byte> bytes,
                                      OnnxTensorReader& tensors, ImportBudget& budget) {
  NNMUX_RETURN_IF_ERROR(CheckFile(file));
  const onnx::Graph& graph = file.graph();
  if (graph.output().empty()) return Invalid("the graph has no outputs");
  Model model{.format = "onnx"};

  std::set<std::string_view> weights;
  for (const onnx::Tensor& tensor : graph.initializer()) weights.insert(tensor.name());
  for (const onnx::SparseTensor& tensor : graph.sparse_initializer()) {
    weights.insert(tensor.values().name());
  }
  std::vector<std::string> input_names;
  for (const onnx::ValueInfo& input : graph.input()) {
    if (weights.contains(input.name())) continue;
    NNMUX_ASSIGN_OR_RETURN(Port port, ReadPort(input, "input"));
    NNMUX_RETURN_IF_ERROR(AddModelInput(model, std::move(port)).status());
    input_names.push_back(input.name());
  }

  Values inputs = model.graph.inputs();
  const auto add_file = [&](std::span<const std::byte> content) -> absl::Status {
    NNMUX_ASSIGN_OR_RETURN(
        Tensor tensor,
        ConstantFromBytes(ElementType::kUint8, {std::ssize(content)}, content, budget));
    inputs.push_back(model.graph.AddConstant(std::move(tensor)));
    return absl::OkStatus();
  };
  NNMUX_RETURN_IF_ERROR(add_file(bytes));
  NNMUX_ASSIGN_OR_RETURN(const std::set<std::string> locations, ExternalLocations(graph));
  for (const std::string& location : locations) {
    NNMUX_ASSIGN_OR_RETURN(const std::span<const std::byte> content,
                           tensors.ExternalFile(location));
    NNMUX_RETURN_IF_ERROR(add_file(content));
  }

  Values outputs;
  std::vector<std::string> output_names;
  for (const onnx::ValueInfo& output : graph.output()) {
    NNMUX_ASSIGN_OR_RETURN(Port port, ReadPort(output, "output"));
    outputs.push_back(model.graph.AddValue(port.type));
    NNMUX_RETURN_IF_ERROR(AddModelOutput(model, std::move(port), outputs.back()));
    output_names.push_back(output.name());
  }
  const Attributes attributes = {
      {"inputs", std::move(input_names)},
      {"outputs", std::move(output_names)},
      {"locations", std::vector<std::string>(locations.begin(), locations.end())}};
  model.graph.Insert({std::string(kWholeOnnx), attributes, "the whole model"}, std::move(inputs),
                     std::move(outputs));
  return model;
}

}  // namespace nnmux
