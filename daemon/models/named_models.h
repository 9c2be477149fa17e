#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/models/model_store.h"

namespace nnmux {

class FolderWatcher;
class NamedModel;

// The models in the daemon's own folder, kept up to date with it. Thread-safe.
class NamedModels {
 public:
  explicit NamedModels(ModelStore& store);
  ~NamedModels();

  // At start-up and on each reload; a failure changes nothing. Loads go on in the background.
  absl::Status Configure(const ModelsConfig& config);

  // Every name, with its model or null if that is not loaded.
  std::map<std::string, std::shared_ptr<const CompiledModel>> List() const;

  // It looks at the folder again before it gives up. A client's text is only ever compared with
  // the names in the folder.
  absl::StatusOr<std::shared_ptr<NamedModel>> Find(const std::string& name);
  std::vector<std::shared_ptr<NamedModel>> All() const;
  // Looks at the folder now. What has changed is loaded in the background.
  absl::Status Rescan();
  // Loads those that have failed once more, in the background, as when the plugins have changed.
  void RetryFailed();

  // What a caller is told of a name that does not exist, or that it may not see.
  static absl::Status Unknown(const std::string& name);

 private:
  // Needs `scanning_`.
  absl::Status Scan(const std::string& folder);

  ModelStore& store_;
  std::mutex scanning_;  // Taken before `mutex_`.
  std::string folder_;
  absl::Status watching_;
  mutable std::mutex mutex_;
  // A name that has left the folder stays here while clients hold it, in case it comes back.
  std::map<std::string, std::shared_ptr<NamedModel>> models_;
  const std::unique_ptr<FolderWatcher> watcher_;
};

}  // namespace nnmux
