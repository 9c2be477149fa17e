// Which names ONNX's nodes use, and so in which order they can be imported.
#pragma once

#include <string_view>
#include <vector>

#include "base/status.h"
#include "graph/import/onnx.pb.h"

namespace nnmux {

using OnnxNodes = google::protobuf::RepeatedPtrField<onnx::Node>;

// The node's name, or else its first named output's, or else "#index".
std::string NameOf(const onnx::Node& node, int index);

// The names that the node's subgraphs take from the graphs around them, each once, in the order of
// first use.
std::vector<std::string_view> CapturedNames(const onnx::Node& node);

// The indices of `nodes` with producers before consumers, and otherwise as in the file. Refuses
// cycles. Names that no node makes are left for the caller to find.
absl::StatusOr<std::vector<int>> ImportOrder(const OnnxNodes& nodes);

}  // namespace nnmux
