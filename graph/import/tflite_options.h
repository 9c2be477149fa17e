#pragma once

#include <cstdint>
#include <span>

#include "graph/attributes.h"
#include "graph/import/budget.h"

namespace nnmux {

// A custom operator's options: an untrusted FlexBuffers map of numbers, booleans, text and lists of
// them. Booleans become integers, and blobs text. No bytes are no options.
absl::StatusOr<Attributes> ReadCustomOptions(std::span<const uint8_t> bytes, ImportBudget& budget);

}  // namespace nnmux
