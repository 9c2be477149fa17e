// Nodes of a graph as an ONNX file.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace nnmux::onnxruntime {

// An ONNX model in memory, with its names for the ports.
struct OnnxFile {
  Tensor bytes = Tensor::Vector<uint8_t>({});
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::pair<std::string, Tensor>> external_files;
};

// A file has one version of the default domain. That is the one of the graph's unknown operators,
// whose form must stay as it is, or else `newest`.
int OpsetFor(const Graph& graph, int newest);

// UNIMPLEMENTED if ONNX at `opset` has no way to say what `node` means.
absl::Status CheckExportable(const Node& node, int opset);

// The file that a graph of kWholeOnnx holds, or else a new one of its nodes.
absl::StatusOr<OnnxFile> ToOnnx(const Graph& graph, int opset);

// A file of `node` alone, with neither shapes nor large weights, so that like nodes give equal
// ones.
absl::StatusOr<OnnxFile> SampleOf(const Node& node, int opset);

}  // namespace nnmux::onnxruntime
