// The layout of the plugins' folder. Each plugin is one of
//
//   NAME.so, with the settings NAME.toml beside it
//   NAME/FILE..., with the settings NAME.toml inside or beside it
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "daemon/ops/plugin.h"

namespace nnmux {

// Each of a plugin's files costs the daemon an fd and its size in memory.
inline constexpr size_t kMostPluginFiles = 64;

class PluginFolder {
 public:
  explicit PluginFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }

  // Every plugin, in order of name. One that is refused has its `facts`, and the others have none.
  // Fails only if the folder cannot be listed.
  absl::StatusOr<std::vector<Plugin>> Read() const;
  // The settings that the plugin has there now; NOT_FOUND if it has none.
  absl::StatusOr<SealedFile> ReadSettings(const std::string& name) const;

  // Puts the package in place of all that has its name, as a folder that appears whole or not at
  // all, and lasts through a power cut.
  absl::Status Store(const Package& package) const;
  // NOT_FOUND if the folder has nothing of that name.
  absl::Status Erase(const std::string& name) const;

 private:
  absl::StatusOr<Plugin> ReadOne(const std::string& name) const;
  absl::Status EraseLooseFiles(const std::string& name, bool& found) const;

  std::filesystem::path path_;
};

}  // namespace nnmux
