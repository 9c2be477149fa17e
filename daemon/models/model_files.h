#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "daemon/devices/vendor_format.h"
#include "graph/import/import.h"
#include "shm/sealed_file.h"

namespace nnmux {

// Gives an external weights file, by the name that the model has for it.
using FileSource = std::function<absl::StatusOr<SealedFile>(const std::string& location)>;

// What a named model's settings say to a vendor's backend.
struct VendorSettings {
  bool operator==(const VendorSettings&) const = default;

  std::map<std::string, std::string> values;
  // For a model that has no file but its settings: its name, and the files that they list.
  std::string name;
  std::vector<std::string> files;
};

// All that a model is compiled from.
struct ModelFiles {
  // Null for ONNX and TFLite, and for what is no model at all.
  absl::StatusOr<const VendorFormat*> Format() const;
  // Equal for equal settings; empty for none.
  std::string SettingsKey() const;
  // Leaves no file mapped. `find_more` is told of each weights file
  // that is not among them, and adds it or fails.
  absl::StatusOr<Model> Import(
      ImportOptions options,
      const std::function<absl::Status(const std::string& location)>& find_more = nullptr) const;

  size_t size() const;

  SealedFile model;
  std::map<std::string, SealedFile> weights;  // By the model's names for them.
  VendorSettings settings;
};

}  // namespace nnmux
