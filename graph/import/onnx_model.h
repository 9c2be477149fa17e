#pragma once

#include "graph/import/import.h"

namespace nnmux {

// ImportModel() for ONNX. Throws std::bad_alloc if parsing takes too much memory.
absl::StatusOr<Model> ImportOnnx(std::span<const std::byte> bytes,
                                 const ExternalFileReader& read_external_file,
                                 ImportOptions options);

}  // namespace nnmux
