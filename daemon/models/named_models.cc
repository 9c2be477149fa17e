#include "daemon/models/named_models.h"

#include <filesystem>

namespace nnmux {

absl::Status NamedModels::Configure(const ModelsConfig& config) {
  const std::string& folder = config.folder;
  if (folder.empty()) return absl::OkStatus();
  namespace fs = std::filesystem;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    const fs::path& path = file->path();
    if (path.extension() == ".onnx" || path.extension() == ".tflite") {
      entries_[Printable(path.stem().string())].paths.push_back(path);
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), Cat("the models folder ", Quoted(folder)));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const CompiledModel>> NamedModels::Get(const std::string& name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    return absl::NotFoundError(Cat("the daemon has no model named ", Quoted(name),
                                   entries_.empty() ? "; it serves none by name" : ""));
  }
  Entry& entry = found->second;
  if (entry.paths.size() > 1) {
    return absl::FailedPreconditionError(
        Cat("the name ", Quoted(name), " stands for both an .onnx and a .tflite file"));
  }
  if (const std::lock_guard lock(mutex_); entry.model) return entry.model;

  const std::string& path = entry.paths.front();
  NNMUX_ASSIGN_OR_RETURN(SealedFile file, SealedFile::CopyFile(path));
  NNMUX_ASSIGN_OR_RETURN(const Backend* backend, store_.ChooseBackend("auto"));
  const auto model = store_.Load(std::move(file), *backend, [&](const std::string& location) {
    return SealedFile::CopyExternalFile(path, location);
  });
  if (!model.ok()) return WithContext(model.status(), Cat("model ", Quoted(name)));
  const std::lock_guard lock(mutex_);
  if (!entry.model) entry.model = *model;
  return entry.model;
}

std::map<std::string, std::shared_ptr<const CompiledModel>> NamedModels::List() const {
  const std::lock_guard lock(mutex_);
  std::map<std::string, std::shared_ptr<const CompiledModel>> models;
  for (const auto& [name, entry] : entries_) models[name] = entry.model;
  return models;
}

}  // namespace nnmux
