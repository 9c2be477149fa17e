#pragma once

#include "graph/import/onnx_tensor.h"

namespace nnmux {

// ImportMode::kWhole. `bytes` are what `file` was parsed from. Refuses what is not self-contained.
absl::StatusOr<Model> ImportWholeOnnx(const onnx::Model& file, std::span<const std::byte> bytes,
                                      OnnxTensorReader& tensors, ImportBudget& budget);

}  // namespace nnmux
