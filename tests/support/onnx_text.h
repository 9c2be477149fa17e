// Writes small ONNX models for tests, from protobuf's text format and graph/import/onnx.proto.
//
//   const std::string bytes = OnnxModel(OnnxInput("x", ElementType::kFloat32, "batch,3") +
//                                       OnnxNode("Relu", {"x"}, {"y"}) + OnnxOutput("y"));
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/tensor.h"

namespace nnmux::testing {

// The bytes of a model. `graph` is the text of the graph's fields, and `more` that of further
// fields of the model. Throws if the text does not parse.
std::string OnnxModel(std::string_view graph, int opset = 21, std::string_view more = "");

// Each of these is the text of one field of a graph. `dimensions` are as in "batch,3"; "" is a
// scalar, and "*" leaves even the rank open.
std::string OnnxInput(std::string_view name, ElementType type, std::string_view dimensions = "*");
std::string OnnxOutput(std::string_view name, ElementType type = ElementType::kUndefined,
                       std::string_view dimensions = "*");
std::string OnnxInitializer(std::string_view name, const Tensor& tensor);
// `more` is the text of further fields of the node, such as "attribute { name: 'axis' i: 1 }".
std::string OnnxNode(std::string_view op, const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs, std::string_view more = "");

inline std::span<const std::byte> AsBytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

}  // namespace nnmux::testing
