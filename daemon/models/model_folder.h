// The layout of a models folder:
//
//   NAME.onnx or NAME.tflite, with the settings NAME.toml
//   NAME/VERSION/model.onnx or model.tflite, with the settings NAME/config.toml
//
// A file in each vendor's format may stand beside those, or alone. So may a NAME.toml that
// describes an NNStreamer filter.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/models/model_files.h"
#include "daemon/models/protocol_settings.h"

namespace nnmux {

struct ModelSettings {
  bool operator==(const ModelSettings&) const = default;

  bool pinned = false;
  bool preload = false;
  std::optional<std::chrono::milliseconds> idle_timeout;
  std::string device = "auto";
  std::optional<int64_t> version;
  ProtocolSettings protocol;
};

struct ModelFile {
  bool operator==(const ModelFile&) const = default;

  std::filesystem::path path;
  std::string label;                     // The path from the models folder, which anyone may see.
  std::optional<int64_t> version;        // None for a plain file.
  const VendorFormat* format = nullptr;  // By its extension. Null for ONNX and TFLite.
  VendorSettings settings;
};

// What the folder has for one name.
struct ModelSource {
  bool operator==(const ModelSource&) const = default;

  std::vector<ModelFile> files;  // Those that may serve, the highest version first.
  ModelSettings settings;
  absl::Status problem;  // If there is one, the rest cannot be relied on.
};

struct FolderContents {
  std::map<std::string, ModelSource> models;
  // Where a change could change `models`.
  std::set<std::filesystem::path> folders;
  std::set<std::filesystem::path> files;
};

// Reads the settings but no model. Fails only if `folder` itself cannot be listed.
absl::StatusOr<FolderContents> ReadModelFolder(const std::filesystem::path& folder);

// For a filter's settings and files. PERMISSION_DENIED if other users can write or replace it.
absl::Status CheckFilterFile(const std::filesystem::path& path, const std::string& label);

// `status`, with `label` wherever its message has `path`.
absl::Status WithoutPath(const absl::Status& status, const std::filesystem::path& path,
                         const std::string& label);

}  // namespace nnmux
