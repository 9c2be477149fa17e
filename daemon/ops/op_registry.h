#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "daemon/config/config.h"
#include "daemon/ops/plugin_set.h"

namespace nnmux {

class PluginFolder;
class Workers;

// The plugins in the daemon's folder, which is all that it stores of them. Thread-safe.
class OpRegistry {
 public:
  struct Upload {
    std::string name;
    PluginFiles files;  // With no settings among them, it keeps those that the name has.
    // Both are added to the settings.
    bool overrides = false;
    std::string runtime;
  };

  // `on_change` is called once loads see other plugins than before.
  OpRegistry(Workers& workers, std::function<void()> on_change);
  // Waits for the plugins that are opening.
  ~OpRegistry();

  // Reads the folder, at start-up and on each reload; a failure changes nothing. Workers open new
  // plugins, and those that had failed, in the background.
  absl::Status Configure(const OpsConfig& config);

  std::shared_ptr<const PluginSet> current() const;

  // Adds or replaces a plugin, if it opens and is in no conflict. Takes long.
  absl::Status Add(Upload upload);
  absl::Status Remove(const std::string& name);
  // What a restart would find, with every plugin opened anew. Changes nothing, and takes long.
  absl::StatusOr<PluginSet> Check();

  static absl::Status Unknown(const std::string& name);

 private:
  absl::StatusOr<PluginFolder> Folder() const;
  // Gives the plugin its `facts`, which come later.
  void StartOpening(Plugin& plugin, bool log_failure);
  PluginFacts Open(const std::shared_ptr<const Package>& package);
  // Needs `changing_`.
  void Publish(PluginSet plugins);

  Workers& workers_;
  const std::function<void()> on_change_;
  std::mutex changing_;  // Taken before `mutex_`, which is never held for long.
  mutable std::mutex mutex_;
  std::condition_variable opening_ended_;
  int openings_ = 0;
  int opening_workers_ = 0;
  std::string folder_;
  std::shared_ptr<const PluginSet> plugins_ = std::make_shared<const PluginSet>();
};

}  // namespace nnmux
