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

// Imports ONNX or TFLite, told apart by content. `bytes` are untrusted, must not change during the
// call, and are not needed after it. Unknown operators are kept; errors name the node or field.
absl::StatusOr<Model> ImportModel(std::span<const std::byte> bytes,
                                  const ExternalFileReader& read_external_file);

}  // namespace nnmux
