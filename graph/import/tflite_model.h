#pragma once

#include <cstddef>
#include <span>

#include "graph/import/import.h"

namespace nnmux {

// Whether the bytes carry TFLite's file identifier.
bool IsTflite(std::span<const std::byte> bytes);

// ImportModel() for TFLite.
absl::StatusOr<Model> ImportTflite(std::span<const std::byte> bytes, PluginFinder* plugins);

}  // namespace nnmux
