// What the tests of the ONNX importer share.
#pragma once

#include <gtest/gtest.h>

#include "graph/import/import.h"
#include "tests/support/onnx_text.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {

inline absl::StatusOr<Model> Import(const std::string& bytes,
                                    const ExternalFileReader& files = nullptr) {
  return ImportModel(AsBytes(bytes), files);
}

inline absl::StatusOr<Tensors> RunModel(const std::string& bytes, const Tensors& inputs = {},
                                        const ExternalFileReader& files = nullptr) {
  NNMUX_ASSIGN_OR_RETURN(Model model, Import(bytes, files));
  return RunGraph(std::move(model.graph), inputs);
}

// Whether the import fails with `code` and a message that holds `text`.
inline ::testing::AssertionResult FailsWith(const std::string& bytes, absl::StatusCode code,
                                            std::string_view text,
                                            const ExternalFileReader& files = nullptr) {
  const absl::Status status = Import(bytes, files).status();
  if (status.code() == code && std::string(status.message()).find(text) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "got " << status;
}

inline constexpr absl::StatusCode kInvalid = absl::StatusCode::kInvalidArgument;
inline constexpr absl::StatusCode kUnsupported = absl::StatusCode::kUnimplemented;
inline constexpr absl::StatusCode kOverLimit = absl::StatusCode::kResourceExhausted;

inline Tensor FloatList(const std::vector<float>& values) { return Tensor::Vector(values); }

// A model from the float input x to the output y.
inline std::string XToY(const std::string& nodes, const std::string& more = "", int opset = 21) {
  return OnnxModel(OnnxInput("x", ElementType::kFloat32) + nodes + OnnxOutput("y"), opset, more);
}

inline std::string GraphAttribute(std::string_view name, const std::string& graph) {
  return Cat("attribute { name: '", name, "' type: GRAPH g { ", graph, " } } ");
}

// The field of a model that defines local::`name`, from a and b to r.
inline std::string LocalFunction(const std::string& name, const std::string& body) {
  return Cat("functions { domain: 'local' name: '", name, "' input: ['a', 'b'] output: 'r' ", body,
             " }\n");
}

inline std::string CallOf(const std::string& name, const std::vector<std::string>& inputs,
                          const std::string& output, const std::string& more = "") {
  return OnnxNode(name, inputs, {output}, "domain: 'local' " + more);
}

}  // namespace nnmux::testing
