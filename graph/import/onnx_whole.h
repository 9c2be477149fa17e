// What is handed to another runtime unopened must not lead it to anything else.
#pragma once

#include "graph/import/onnx_tensor.h"

namespace nnmux {

// Refuses a node that names a path, or that embeds code compiled for a device.
absl::Status CheckSelfContained(const onnx::Node& node);

// ImportMode::kWhole. `bytes` are what `file` was parsed from.
absl::StatusOr<Model> ImportWholeOnnx(const onnx::Model& file, std::span<const std::byte> bytes,
                                      OnnxTensorReader& tensors, ImportBudget& budget);

}  // namespace nnmux
