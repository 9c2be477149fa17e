#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/models/folder_watcher.h"
#include "daemon/models/model_folder.h"
#include "daemon/models/model_reader.h"
#include "daemon/models/model_store.h"

namespace nnmux {

// One name in the models folder: the version that serves it, and the clients that follow it from
// version to version. Thread-safe. Its errors show no path but from the models folder.
class NamedModel : public std::enable_shared_from_this<NamedModel> {
 public:
  struct Report {
    ModelSource source;
    bool pinned = false;
    // Null, and the first of the source's files, if it is not loaded.
    std::shared_ptr<const CompiledModel> model;
    ModelFile file;
    absl::Status error;   // Why the folder's latest is not what serves.
    size_t holders = 0;   // Loads of the name that clients hold,
    size_t outdated = 0;  // and those of them that are left on an older version.
  };

  // One load of the name, and what went with it at that moment.
  struct Served {
    std::shared_ptr<const CompiledModel> model;
    std::optional<int64_t> version;
    std::shared_ptr<const ProtocolSettings> protocol;
  };

  // `on_new_files` is called when files_read() has changed, and may call Update().
  NamedModel(std::string name, ModelStore& store, FolderWatcher& watcher,
             std::function<void()> on_new_files);

  const std::string& name() const { return history_->name; }
  const ModelHistory& history() const { return *history_; }
  Report report() const;
  // The file that serves, or else the one that a load would try first. May start a worker.
  ModelFile ChosenFile(const Report& report) const;
  bool is_in_folder() const;
  bool is_held() const;
  // What the last load read or missed, external weights included.
  std::set<std::filesystem::path> files_read() const;

  // Takes what a scan found, or nothing if the name has gone. A load that this calls for goes on in
  // the background.
  void Update(std::optional<ModelSource> source);

  // These may take as long as a load.
  absl::StatusOr<std::shared_ptr<const CompiledModel>> Get(std::shared_ptr<TimeAccount> payer);
  absl::StatusOr<Served> Serve(std::shared_ptr<TimeAccount> payer);
  // As ModelStore::LoadElsewhere(), but from another of the serving version's files if `choice`
  // prefers that one's format.
  absl::StatusOr<std::shared_ptr<const CompiledModel>> LoadElsewhere(
      std::shared_ptr<const CompiledModel> named, const DeviceChoice& choice,
      std::shared_ptr<TimeAccount> payer);
  // Executable::Manage(). With no changes, it does not wake the model.
  absl::StatusOr<Properties> Manage(const Properties& changes, std::shared_ptr<TimeAccount> payer);
  // Reads the files, changed or not. When it returns, all clients that can move have.
  absl::Status Reload(std::shared_ptr<TimeAccount> payer);
  // Overrides the settings, until they change their mind. Pinning loads or wakes it.
  absl::Status Pin(bool pinned, std::shared_ptr<TimeAccount> payer);
  absl::Status Suspend();

 private:
  enum class Urge {
    kIfChanged,  // And only if it is loaded, or its settings want it to be.
    kIfUnloaded,
    kAlways,
  };

  // Each version's files, best first, without those that `choice` cannot run, unless it has no
  // other.
  std::vector<ModelFile> InOrderOfPreference(std::vector<ModelFile> files,
                                             const DeviceChoice& choice) const;

  // Each is for a side thread, and all but the first need `loading_`.
  absl::Status Refresh(Urge urge);
  bool NeedsLoad(Urge urge) const;
  absl::Status LoadBest(Urge urge);
  absl::StatusOr<std::shared_ptr<ModelVersion>> LoadFile(const ModelFile& file,
                                                         const DeviceChoice& choice,
                                                         ModelReader& reader);
  absl::Status Publish(const std::shared_ptr<ModelVersion>& version, const ModelFile& file);

  absl::Status RefreshFor(std::shared_ptr<TimeAccount> payer, Urge urge);
  // These need `mutex_`.
  bool IsPinned() const { return pin_override_.value_or(settings_.pinned); }
  void ApplyRetention();
  void SetError(const absl::Status& error);
  void Retire();

  ModelStore& store_;
  FolderWatcher& watcher_;
  const std::function<void()> on_new_files_;
  const std::shared_ptr<ModelHistory> history_;

  std::mutex loading_;  // Taken before `mutex_`, which is never held for long.
  mutable std::mutex mutex_;
  std::optional<ModelSource> source_;
  ModelSettings settings_;  // The last that had no problem.
  // A copy of that part of them, which requests share.
  std::shared_ptr<const ProtocolSettings> protocol_ = std::make_shared<ProtocolSettings>();
  std::optional<bool> pin_override_;
  bool is_refresh_posted_ = false;

  // What the last load read. Nothing if it must be tried again though nothing has changed.
  std::optional<ModelSource> tried_;
  FileStamps stamps_;
  absl::Status error_;

  std::shared_ptr<ModelVersion> version_;
  ModelFile file_;
  std::vector<std::weak_ptr<ModelProxy>> holders_;
};

}  // namespace nnmux
