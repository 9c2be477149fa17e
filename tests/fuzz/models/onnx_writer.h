// Makes ONNX's messages.
#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"
#include "graph/import/onnx.pb.h"

namespace nnmux::fuzz {

// `text` is as in sketch.h. "Name@9" sets the opset, and an attribute "@1" is the second graph.
std::string OnnxFromSketch(std::string_view text);

// `graph` must have its inputs' shapes, and no subgraphs.
std::string OnnxFromGraph(const Graph& graph);

// All but the name.
void Write(const Tensor& tensor, onnx::Tensor& message);
void Declare(const std::string& name, ElementType type, const Shape& shape, onnx::ValueInfo& info);
// Any but a graph.
void Write(const Attribute& attribute, onnx::Attribute& message);
// From "Name" or "domain::Name".
void SetOperator(std::string_view op, onnx::Node& node);

}  // namespace nnmux::fuzz
