#include "daemon/models/model_reader.h"

namespace nnmux {

namespace fs = std::filesystem;

absl::StatusOr<ModelFiles> ModelReader::Read(const ModelFile& file) {
  NNMUX_ASSIGN_OR_RETURN(SealedFile sealed, Copy(file, std::nullopt));
  return ModelFiles{.model = std::move(sealed), .settings = file.settings};
}

FileSource ModelReader::WeightsOf(const ModelFile& file) {
  return [this, &file](const std::string& location) { return Copy(file, location); };
}

absl::StatusOr<SealedFile> ModelReader::Copy(const ModelFile& file,
                                             const std::optional<std::string>& location) {
  const auto copy = [&] {
    return location ? SealedFile::CopyExternalFile(file.path, *location)
                    : SealedFile::CopyFile(file.path);
  };
  fs::path path = file.path;
  if (location) {
    const fs::path relative = fs::path(*location).lexically_normal();
    // What lies outside the model's folder is refused, and must not come to be watched.
    if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") return copy();
    path.replace_filename(relative);
  }
  const std::string& label = location ? *location : file.label;
  const auto is_open = [&] { return watcher_ != nullptr && watcher_->IsBeingWritten(path); };
  const FileStamp before = stamps_[path] = StampOf(path);
  if (!is_open()) {
    absl::StatusOr<SealedFile> sealed = copy();
    if (!sealed.ok()) return WithoutPath(sealed.status(), path, label);
    if (file.format == &kNnstreamerFormat) {
      // The copy has followed the location as it was written, links before ".." included.
      NNMUX_RETURN_IF_ERROR(
          CheckFilterFile(location ? file.path.parent_path() / *location : path, label));
    }
    if (!is_open() && StampOf(path) == before) return sealed;
  }
  return absl::AbortedError(Cat(Quoted(label), " is still being written"));
}

}  // namespace nnmux
