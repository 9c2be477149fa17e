#include "daemon/models/model_folder.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "daemon/config/toml_table.h"
#include "daemon/devices/device_request.h"

namespace nnmux {
namespace {

namespace fs = std::filesystem;

// Leaves out hidden entries, such as rsync's temporary files and Kubernetes's "..data".
std::vector<fs::path> List(const fs::path& folder, std::error_code& error) {
  std::vector<fs::path> paths;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) paths.push_back(entry->path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

bool IsFolder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

bool HasModelExtension(const fs::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  return extension == ".onnx" || extension == ".tflite";
}

std::optional<int64_t> VersionOf(const fs::path& folder) {
  const std::string name = folder.filename();
  int64_t version = 0;
  if (!std::all_of(name.begin(), name.end(), absl::ascii_isdigit) ||
      !absl::SimpleAtoi(name, &version)) {
    return std::nullopt;
  }
  return version;
}

absl::Status ReadSettings(const fs::path& path, ModelSource& source) {
  const absl::StatusOr<TomlTable> file = TomlTable::Load(path);
  if (absl::IsNotFound(file.status())) return absl::OkStatus();
  NNMUX_RETURN_IF_ERROR(file.status());
  ModelSettings& settings = source.settings;
  file->Bool("pinned", settings.pinned);
  file->Bool("preload", settings.preload);
  if (std::chrono::milliseconds timeout{}; file->Duration("idle_timeout", timeout)) {
    settings.idle_timeout = timeout;
  }
  if (file->String("device", settings.device) && !DeviceRequest::Parse(settings.device).ok()) {
    file->Refuse("device", R"(devices such as "auto", "cpu" or "npu,cpu")");
  }
  if (int64_t version = 0; file->Integer("version", version, 0, INT64_MAX)) {
    settings.version = version;
    const auto is_other = [&](const ModelFile& model) { return model.version != version; };
    if (std::all_of(source.files.begin(), source.files.end(), is_other)) {
      file->Refuse("version", "the number of a version folder that has a model in it");
    } else {
      std::erase_if(source.files, is_other);
    }
  }
  return file->Finish();
}

absl::Status CheckForRivals(const std::vector<ModelFile>& files) {
  if (files.size() < 2 || (files[0].version > files[1].version && files.back().version)) {
    return absl::OkStatus();
  }
  const ModelFile& rival = files.back().version ? files[1] : files.back();
  return absl::FailedPreconditionError(
      Cat("the name stands for both ", Quoted(files[0].label), " and ", Quoted(rival.label)));
}

class FolderReader {
 public:
  explicit FolderReader(fs::path root) : root_(std::move(root)) {}

  absl::StatusOr<FolderContents> Read() && {
    std::error_code error;
    const std::vector<fs::path> paths = List(root_, error);
    if (error) {
      return absl::ErrnoToStatus(error.value(), Cat("the models folder ", Quoted(root_.string())));
    }
    contents_.folders.insert(root_);
    for (const fs::path& path : paths) {
      if (IsFolder(path)) {
        AddVersions(path);
      } else if (HasModelExtension(path)) {
        Add(path.stem(), path, std::nullopt);
      }
    }
    for (auto& [name, source] : sources_) {
      Complete(name, source);
      contents_.models[Printable(name)] = std::move(source);
    }
    return std::move(contents_);
  }

 private:
  void AddVersions(const fs::path& folder) {
    contents_.folders.insert(folder);
    std::error_code error;  // A folder that cannot be read, such as lost+found, has no models.
    for (const fs::path& child : List(folder, error)) {
      const std::optional<int64_t> version = VersionOf(child);
      if (!version || !IsFolder(child)) continue;
      contents_.folders.insert(child);
      for (const fs::path& path : List(child, error)) {
        if (path.stem() == "model" && HasModelExtension(path))
          Add(folder.filename(), path, version);
      }
    }
  }

  void Add(const std::string& name, const fs::path& path, std::optional<int64_t> version) {
    contents_.files.insert(path);
    sources_[name].files.push_back({path, Label(path), version});
  }

  void Complete(const std::string& name, ModelSource& source) {
    std::stable_sort(source.files.begin(), source.files.end(),
                     [](const ModelFile& a, const ModelFile& b) { return a.version > b.version; });
    const fs::path settings =
        source.files.front().version ? root_ / name / "config.toml" : root_ / (name + ".toml");
    contents_.files.insert(settings);
    source.problem = WithoutPath(ReadSettings(settings, source), settings, Label(settings));
    source.problem.Update(CheckForRivals(source.files));
  }

  std::string Label(const fs::path& path) const {
    return Printable(path.lexically_relative(root_).string());
  }

  const fs::path root_;
  std::map<std::string, ModelSource> sources_;  // By the names' own bytes.
  FolderContents contents_;
};

}  // namespace

absl::StatusOr<FolderContents> ReadModelFolder(const fs::path& folder) {
  return FolderReader(folder).Read();
}

absl::Status WithoutPath(const absl::Status& status, const fs::path& path,
                         const std::string& label) {
  // Quoted() cuts a long path short.
  return {status.code(),
          absl::StrReplaceAll(status.message(), {{Quoted(path.string()), Quoted(label)},
                                                 {Printable(path.string()), label}})};
}

}  // namespace nnmux
