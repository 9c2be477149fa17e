#include "daemon/models/named_models.h"

#include "daemon/log.h"
#include "daemon/models/named_model.h"

namespace nnmux {
namespace {

void Warn(const absl::Status& status, std::string_view consequence) {
  if (status.ok()) return;
  Log(Severity::kWarning, Cat(status.message(), "; ", consequence));
}

}  // namespace

NamedModels::NamedModels(ModelStore& store)
    : store_(store), watcher_(std::make_unique<FolderWatcher>([this] {
        Warn(Rescan(), "the models that are loaded still serve");
      })) {}

NamedModels::~NamedModels() {
  watcher_->Stop();
  store_.side_threads().Drain();
}

absl::Status NamedModels::Configure(const ModelsConfig& config) {
  const std::lock_guard scanning(scanning_);
  NNMUX_RETURN_IF_ERROR(Scan(config.folder));
  folder_ = config.folder;
  return absl::OkStatus();
}

absl::Status NamedModels::Rescan() {
  const std::lock_guard scanning(scanning_);
  absl::Status status = Scan(folder_);
  // This sees the folder come back.
  if (!status.ok()) watcher_->Watch({folder_}, {}).IgnoreError();
  return status;
}

void NamedModels::RetryFailed() {
  for (const std::shared_ptr<NamedModel>& model : All()) {
    // A file that is still being written is loaded when it is closed.
    const absl::Status error = model->report().error;
    if (error.ok() || absl::IsAborted(error)) continue;
    store_.side_threads().Post(nullptr, [model] { model->Reload(nullptr).IgnoreError(); });
  }
}

absl::Status NamedModels::Scan(const std::string& folder) {
  FolderContents contents;
  if (!folder.empty()) {
    NNMUX_ASSIGN_OR_RETURN(contents, ReadModelFolder(folder));
  }
  std::unique_lock lock(mutex_);
  for (const auto& [name, source] : contents.models) {
    if (models_.contains(name)) continue;
    models_[name] =
        std::make_shared<NamedModel>(name, store_, *watcher_, [this] { Rescan().IgnoreError(); });
  }
  for (const auto& [name, model] : models_) contents.files.merge(model->files_read());
  lock.unlock();
  const absl::Status watching = watcher_->Watch(contents.folders, contents.files);
  if (std::exchange(watching_, watching) != watching) {
    Warn(watching, "changes may go unnoticed until 'nnmux model reload'");
  }

  lock.lock();
  std::erase_if(models_, [&](const auto& entry) {
    const auto& [name, model] = entry;
    const auto found = contents.models.find(name);
    const bool has_left = found == contents.models.end();
    model->Update(has_left ? std::nullopt : std::optional(found->second));
    return has_left && !model->is_held();
  });
  return absl::OkStatus();
}

absl::Status NamedModels::Unknown(const std::string& name) {
  return absl::NotFoundError(Cat("the daemon has no model named ", Quoted(name)));
}

absl::StatusOr<std::shared_ptr<NamedModel>> NamedModels::Find(const std::string& name) {
  const auto look = [&]() -> std::shared_ptr<NamedModel> {
    const std::lock_guard lock(mutex_);
    const auto found = models_.find(name);
    return found != models_.end() && found->second->is_in_folder() ? found->second : nullptr;
  };
  if (auto model = look()) return model;
  // The caller may have put it there a moment ago.
  Rescan().IgnoreError();
  if (auto model = look()) return model;
  return Unknown(name);
}

std::vector<std::shared_ptr<NamedModel>> NamedModels::All() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<NamedModel>> models;
  for (const auto& [name, model] : models_) {
    if (model->is_in_folder()) models.push_back(model);
  }
  return models;
}

std::map<std::string, std::shared_ptr<const CompiledModel>> NamedModels::List() const {
  std::map<std::string, std::shared_ptr<const CompiledModel>> models;
  for (const std::shared_ptr<NamedModel>& model : All()) {
    models[model->name()] = model->report().model;
  }
  return models;
}

}  // namespace nnmux
