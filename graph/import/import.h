// From a model file's bytes to a validated graph.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include "graph/model.h"

namespace nnmux {

// Returns the whole of an external weights file, by the name that the model gives it. The bytes
// must stay as they are until the import returns.
using ExternalFileReader =
    std::function<absl::StatusOr<std::span<const std::byte>>(const std::string& location)>;

enum class ImportMode {
  kNodes,
  // The same, but an unknown ONNX operator's undeclared outputs take the type of its inputs. Only
  // for a backend that checks the types of the nodes that it takes.
  kNodesGuessingTypes,
  // An ONNX file, unopened, as one node (graph/whole_onnx.h). NOT_FOUND for TFLite.
  kWhole,
};

// Imports ONNX or TFLite, told apart by content. `bytes` are untrusted, must not change during the
// call, and are not needed after it. Unknown operators are kept; errors name the node or field.
absl::StatusOr<Model> ImportModel(std::span<const std::byte> bytes,
                                  const ExternalFileReader& read_external_file,
                                  ImportMode mode = ImportMode::kNodes);

}  // namespace nnmux
