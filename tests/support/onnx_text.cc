#include "tests/support/onnx_text.h"

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/text_format.h>

#include <fstream>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"

namespace nnmux::testing {
namespace {

namespace protobuf = google::protobuf;

// The importer's generated messages are lite and cannot parse text, so this uses their descriptors.
const protobuf::Message& ModelPrototype() {
  static const protobuf::Message* const kPrototype = [] {
    std::ifstream file(NNMUX_ONNX_DESCRIPTORS, std::ios::binary);
    protobuf::FileDescriptorSet files;
    if (!files.ParseFromIstream(&file) || files.file().empty()) {
      throw std::runtime_error("cannot read " NNMUX_ONNX_DESCRIPTORS);
    }
    static auto* const kPool = new protobuf::DescriptorPool;
    static auto* const kFactory = new protobuf::DynamicMessageFactory;
    return kFactory->GetPrototype(kPool->BuildFile(files.file(0))->FindMessageTypeByName("Model"));
  }();
  return *kPrototype;
}

std::string Declaration(std::string_view field, std::string_view name, ElementType type,
                        std::string_view dimensions) {
  std::string shape;
  if (dimensions != "*") {
    for (const auto extent : absl::StrSplit(ForAbseil(dimensions), ',', absl::SkipEmpty())) {
      shape += absl::ascii_isalpha(extent[0]) ? Cat("dim { dim_param: '", extent, "' } ")
                                              : Cat("dim { dim_value: ", extent, " } ");
    }
    shape = Cat("shape { ", shape, "}");
  }
  return Cat(field, " { name: '", name,
             "' type { tensor_type { elem_type: ", static_cast<int>(type), " ", shape, " } } }\n");
}

}  // namespace

std::string OnnxModel(std::string_view graph, int opset, std::string_view more) {
  const std::string text =
      Cat("ir_version: 10 opset_import { version: ", opset, " } graph {\n", graph, "}\n", more);
  const std::unique_ptr<protobuf::Message> model(ModelPrototype().New());
  if (!protobuf::TextFormat::ParseFromString(text, model.get())) {
    throw std::invalid_argument("cannot parse this model:\n" + text);
  }
  return model->SerializeAsString();
}

std::string OnnxInput(std::string_view name, ElementType type, std::string_view dimensions) {
  return Declaration("input", name, type, dimensions);
}

std::string OnnxOutput(std::string_view name, ElementType type, std::string_view dimensions) {
  return Declaration("output", name, type, dimensions);
}

std::string OnnxInitializer(std::string_view name, const Tensor& tensor) {
  return Cat("initializer { name: '", name, "' data_type: ", static_cast<int>(tensor.type()),
             " dims: ", ToString(tensor.shape()), " raw_data: '",
             absl::CEscape({tensor.data<char>(), tensor.byte_size()}), "' }\n");
}

std::string OnnxNode(std::string_view op, const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs, std::string_view more) {
  std::string text = Cat("node { op_type: '", op, "' ");
  for (const std::string& input : inputs) text += Cat("input: '", input, "' ");
  for (const std::string& output : outputs) text += Cat("output: '", output, "' ");
  return Cat(text, more, " }\n");
}

}  // namespace nnmux::testing
