#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/ops/plugin.h"
#include "graph/import/plugins.h"

namespace nnmux {

// The plugins of one moment, some of which may still be opening. A load keeps to one set, so that
// what it compiles agrees with its key. Thread-safe.
class PluginSet {
 public:
  explicit PluginSet(std::vector<Plugin> plugins = {});

  // In order of name.
  const std::vector<Plugin>& all() const { return plugins_; }
  const Plugin* Find(std::string_view name) const;
  PluginSet With(Plugin plugin) const;
  PluginSet Without(std::string_view name) const;
  // Those that are named, and those for vendors' runtimes.
  PluginSet Narrowed(const std::set<std::string>& names) const;

  // Differs between sets that may compile a model differently.
  std::string Key() const { return KeyOf(/*only_overrides=*/false); }
  // The same for a model that needs no plugin. Empty if none overrides.
  std::string KeyOfOverrides() const { return KeyOf(/*only_overrides=*/true); }

  // The packages that are stored for a vendor's backend.
  Packages StoredFor(std::string_view backend) const;

  // The operator that takes a node; FAILED_PRECONDITION for a clash. Waits for the plugins that
  // could change the answer to open.
  absl::StatusOr<std::optional<PluginOffer>> Resolve(const PluginQuery& query) const;

  // Waits for those that are opening, but not long: the rest may hang.
  void AwaitBriefly() const;

  // What is wrong between one of these and the others, the built-in operators or its own settings.
  std::vector<std::string> Conflicts(const Plugin& plugin) const;

 private:
  struct Match {
    const Plugin* plugin = nullptr;
    const PluginOperator* op = nullptr;
  };

  std::string KeyOf(bool only_overrides) const;
  // One for each open plugin that has the closest match.
  std::vector<Match> Matches(const PluginQuery& query, bool overriding) const;

  std::vector<Plugin> plugins_;
};

}  // namespace nnmux
