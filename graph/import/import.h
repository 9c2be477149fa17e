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

class PluginFinder;

struct ImportOptions {
  // NOLINTNEXTLINE(google-explicit-constructor): a mode alone is the usual case.
  ImportOptions(ImportMode how = ImportMode::kNodes, PluginFinder* finder = nullptr)
      : mode(how), plugins(finder) {}

  ImportMode mode;
  PluginFinder* plugins;  // Without one, no node goes to a plugin.
};

// Imports ONNX or TFLite, told apart by content. `bytes` are untrusted, must not change during the
// call, and are not needed after it. Unknown operators are kept; errors name the node or field.
absl::StatusOr<Model> ImportModel(std::span<const std::byte> bytes,
                                  const ExternalFileReader& read_external_file,
                                  ImportOptions options = {});

}  // namespace nnmux
