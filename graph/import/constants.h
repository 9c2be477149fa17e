// Constants from a model file's bytes.
#pragma once

#include <span>

#include "graph/import/budget.h"
#include "graph/tensor.h"

namespace nnmux {

// The size of a tensor whose type and shape come from a model, or why there can be no such tensor.
absl::StatusOr<size_t> CheckedByteSize(ElementType type, const Shape& shape);

// A zero-filled tensor, charged to `budget`.
absl::StatusOr<Tensor> AllocateConstant(ElementType type, Shape shape, ImportBudget& budget);

// A tensor of little-endian `bytes`, which must fill it exactly. Booleans become 0 or 1.
absl::StatusOr<Tensor> ConstantFromBytes(ElementType type, Shape shape,
                                         std::span<const std::byte> bytes, ImportBudget& budget);

}  // namespace nnmux
