#include "daemon/models/model_folder.h"

#include <algorithm>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "daemon/config/toml_table.h"
#include "daemon/devices/device_request.h"
#include "shm/trusted_file.h"

namespace nnmux {
namespace {

namespace fs = std::filesystem;

// A folder that cannot be read, such as lost+found, has no models.
std::vector<fs::path> EntriesOf(const fs::path& folder) {
  return ListFolder(folder).value_or(std::vector<fs::path>());
}

std::string ExtensionOf(const fs::path& path) {
  return absl::AsciiStrToLower(path.extension().string());
}

bool HasModelExtension(const fs::path& path) {
  const std::string extension = ExtensionOf(path);
  return extension == ".onnx" || extension == ".tflite" ||
         (extension != kNnstreamerFormat.extension && VendorFormat::OfExtension(extension));
}

// Whether the file's first lines have the table's header.
bool BeginsLikeFilter(const fs::path& path) {
  std::string text(size_t{64} << 10, '\0');
  std::ifstream(path).read(text.data(), std::ssize(text));
  return text.find(Cat("[", kNnstreamerFormat.backend, "]")) != std::string::npos;
}

// One that was meant to and cannot be parsed counts, so that its mistake is reported.
bool DescribesFilter(const fs::path& path) {
  std::error_code error;
  if (path.extension() != kNnstreamerFormat.extension || !fs::is_regular_file(path, error))
    return false;
  const absl::StatusOr<TomlTable> file = TomlTable::Load(path);
  return file.ok() ? file->Has(kNnstreamerFormat.backend) : BeginsLikeFilter(path);
}

// The portable files say whether a name has version folders, and vendors' files must follow them.
void DropStrayVendorFiles(std::vector<ModelFile>& files) {
  const auto portable = std::ranges::find(files, nullptr, &ModelFile::format);
  if (portable == files.end()) return;
  std::erase_if(files, [has_versions = portable->version.has_value()](const ModelFile& file) {
    return file.format != nullptr && file.format != &kNnstreamerFormat &&
           file.version.has_value() != has_versions;
  });
}

void ReadVendorSettings(const TomlTable& file, ModelFile& model) {
  const TomlTable table = file.Table(model.format->backend);
  if (model.format == &kNnstreamerFormat) {
    model.settings.name = model.label;
    table.Strings("files", model.settings.files);
    std::set<fs::path> names;
    for (const std::string& location : model.settings.files) {
      if (!names.insert(fs::path(location).filename()).second)
        table.Refuse("files", "files whose names differ");
    }
  }
  for (const std::string& key : table.Keys()) {
    if (key != "files" || model.format != &kNnstreamerFormat)
      table.AsText(key, model.settings.values[key]);
  }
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

absl::Status ReadSettings(const fs::path& path, ModelSource& source,
                          std::set<fs::path>& files_read) {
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
  settings.protocol = ProtocolSettings::Read(*file, path, files_read);
  for (ModelFile& model : source.files) {
    if (model.format != nullptr) ReadVendorSettings(*file, model);
  }
  // Their files may be left off a board that has no use for them.
  for (const char* backend : {"rknn", "snpe"}) {
    const TomlTable table = file->Table(backend);
    std::string ignored;
    for (const std::string& key : table.Keys()) table.AsText(key, ignored);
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

// Versions that are not the highest have no rivals, until they come to be.
absl::Status CheckForRivals(const std::vector<ModelFile>& files) {
  for (auto file = files.begin(); file != files.end() && file->version == files[0].version;
       ++file) {
    const auto rival = std::find_if(file + 1, files.end(), [&](const ModelFile& other) {
      return other.version == file->version ? other.format == file->format : !other.version;
    });
    if (rival == files.end()) continue;
    return absl::FailedPreconditionError(
        Cat("the name stands for both ", Quoted(file->label), " and ", Quoted(rival->label)));
  }
  return absl::OkStatus();
}

// An RKNN file may normalise its inputs. Its backend has to be sure of that where clients expect
// the answers of a portable file.
void NotePortableFiles(std::vector<ModelFile>& files) {
  for (ModelFile& file : files) {
    if (file.format == nullptr || file.format->name != "rknn") continue;
    const auto portable = std::find_if(
        files.begin(), files.end(), [](const ModelFile& other) { return other.format == nullptr; });
    if (portable != files.end()) file.settings.values["beside"] = portable->label;
  }
}

class FolderReader {
 public:
  explicit FolderReader(fs::path root) : root_(std::move(root)) {}

  absl::StatusOr<FolderContents> Read() && {
    const absl::StatusOr<std::vector<fs::path>> paths = ListFolder(root_);
    NNMUX_RETURN_IF_ERROR(
        WithContext(paths.status(), Cat("the models folder ", Quoted(root_.string()))));
    contents_.folders.insert(root_);
    for (const fs::path& path : *paths) {
      if (IsFolder(path)) {
        AddVersions(path);
      } else if (HasModelExtension(path) || DescribesFilter(path)) {
        Add(path.stem(), path, std::nullopt);
      } else if (path.extension() == kNnstreamerFormat.extension) {
        contents_.files.insert(path);  // It may come to describe one.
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
    for (const fs::path& child : EntriesOf(folder)) {
      const std::optional<int64_t> version = VersionOf(child);
      if (!version || !IsFolder(child)) continue;
      contents_.folders.insert(child);
      for (const fs::path& path : EntriesOf(child)) {
        if (path.stem() == "model" && HasModelExtension(path))
          Add(folder.filename(), path, version);
      }
    }
  }

  void Add(const std::string& name, const fs::path& path, std::optional<int64_t> version) {
    contents_.files.insert(path);
    sources_[name].files.push_back(
        {path, Label(path), version, VendorFormat::OfExtension(ExtensionOf(path))});
  }

  void Complete(const std::string& name, ModelSource& source) {
    DropStrayVendorFiles(source.files);
    std::stable_sort(source.files.begin(), source.files.end(),
                     [](const ModelFile& a, const ModelFile& b) { return a.version > b.version; });
    const fs::path settings =
        source.files.front().version ? root_ / name / "config.toml" : root_ / (name + ".toml");
    contents_.files.insert(settings);
    if (std::ranges::count(source.files, &kNnstreamerFormat, &ModelFile::format) > 0 &&
        !source.files.front().version) {
      source.problem = CheckFilterFile(settings, Label(settings));
      if (!source.problem.ok()) return;
    }
    source.problem =
        WithoutPath(ReadSettings(settings, source, contents_.files), settings, Label(settings));
    source.problem.Update(CheckForRivals(source.files));
    NotePortableFiles(source.files);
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

absl::Status CheckFilterFile(const fs::path& path, const std::string& label) {
  NNMUX_RETURN_IF_ERROR(WithoutPath(CheckOthersCannotWrite(path), path, label));
  // Even in a sticky folder, others could swap a file of their own for a link, once it is read.
  if (CheckOthersCannotReplace(path).ok() && CheckOthersCannotWrite(path.parent_path()).ok())
    return absl::OkStatus();
  return absl::PermissionDeniedError(
      Cat("a filter is code, but other users can replace ", Quoted(label),
          " through a folder on the way to it; find that with: namei -l"));
}

absl::Status WithoutPath(const absl::Status& status, const fs::path& path,
                         const std::string& label) {
  // Quoted() cuts a long path short.
  return {status.code(),
          absl::StrReplaceAll(status.message(), {{Quoted(path.string()), Quoted(label)},
                                                 {Printable(path.string()), label}})};
}

}  // namespace nnmux
