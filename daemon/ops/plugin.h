// One version of a plugin, as the daemon knows it without ever opening its code.
#pragma once

#include <chrono>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/workers/package.h"

namespace nnmux {

// The module that runs plugins.
inline constexpr char kOpsBackend[] = "ops";
// What a folder of plugins has if it is a file system's root.
inline constexpr std::string_view kNoPlugin = "lost+found";

using PluginFiles = std::map<std::string, SealedFile>;
using PluginFacts = absl::StatusOr<std::vector<PluginOperator>>;

// From NAME.toml.
struct PluginSettings {
  // `label` stands for the file in errors.
  static absl::StatusOr<PluginSettings> Parse(std::string_view text, const std::string& label);

  bool overrides = false;
  bool raw_options = false;
  std::string runtime;  // The vendor's that it is stored for; empty if nnmux runs it.
  std::string entry;
  std::string domain;                         // For operators that name none.
  std::map<std::string, std::string> shapes;  // Rules, by their operators.
};

struct Plugin {
  // Takes files whose settings, if they have any, are in their only ".toml" file or in NAME.toml.
  // The result has no `facts` yet.
  static absl::StatusOr<Plugin> Of(const std::string& name, PluginFiles files);
  static Plugin Broken(std::string name, absl::Status problem);

  bool IsOpening() const;
  // Empty while it is being opened, or if that has failed.
  std::span<const PluginOperator> operators() const;
  // "Name" or "domain::Name", with the settings' domain.
  std::string NameOf(const PluginOperator& op) const;
  // Empty if the settings have none.
  std::string RuleOf(const PluginOperator& op) const;

  std::string name;
  std::string path;
  std::shared_ptr<const Package> package;  // Null if its files are refused.
  PluginSettings settings;
  // What a worker finds in it, or why it cannot be used. No operators, for a vendor's runtime.
  std::shared_future<PluginFacts> facts;
  std::chrono::steady_clock::time_point opened_at;
  int failed_openings = 0;  // Of these same files, before the one that gave `facts`.
};

std::shared_future<PluginFacts> ReadyFacts(PluginFacts facts);

// "Name", of "Name" or "domain::Name".
std::string_view WithoutDomain(std::string_view op);

// For the names of plugins and of their files, which become parts of paths.
absl::Status CheckPluginName(std::string_view name);
absl::Status CheckPluginFileName(std::string_view name);

// Renames the settings among `files` to NAME.toml, and returns their text. Empty if there are none.
absl::StatusOr<std::string> GatherSettings(const std::string& name, PluginFiles& files);

}  // namespace nnmux
