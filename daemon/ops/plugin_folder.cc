#include "daemon/ops/plugin_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "absl/cleanup/cleanup.h"
#include "base/files.h"
#include "shm/trusted_file.h"

namespace nnmux {
namespace {

namespace fs = std::filesystem;

// Hidden, so that no scan sees it. Changes take turns, and each clears what a crash left there.
constexpr char kStaging[] = ".changing";

absl::Status Failure(const std::error_code& error, const fs::path& path) {
  return error ? absl::ErrnoToStatus(error.value(), Quoted(path.string())) : absl::OkStatus();
}

absl::StatusOr<std::vector<fs::path>> List(const fs::path& folder) {
  absl::StatusOr<std::vector<fs::path>> paths = ListFolder(folder);
  if (!paths.ok()) return WithContext(paths.status(), Quoted(folder.string()));
  return paths;
}

// True for a broken link too.
bool IsThere(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

absl::Status AddFile(const fs::path& path, PluginFiles& files) {
  const std::string name = path.filename();
  NNMUX_RETURN_IF_ERROR(CheckPluginFileName(name));
  if (files.size() == kMostPluginFiles)
    return OverLimit("it has more than ", kMostPluginFiles, " files");
  NNMUX_RETURN_IF_ERROR(CheckOthersCannotReplace(path));
  NNMUX_ASSIGN_OR_RETURN(SealedFile file, SealedFile::CopyFile(path));
  if (files.emplace(name, std::move(file)).second) return absl::OkStatus();
  return Invalid("there is a ", Quoted(name), " both in its folder and beside it; remove one");
}

absl::Status Sync(const fs::path& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return fd.valid() && fsync(fd.get()) == 0 ? absl::OkStatus() : ErrnoStatus(Quoted(path.string()));
}

// The modes are set outright, whatever the umask is.
absl::Status WriteFolder(const Package& package, const fs::path& folder) {
  if (mkdir(folder.c_str(), 0700) != 0) return ErrnoStatus(Quoted(folder.parent_path().string()));
  for (const auto& [name, file] : package.files) {
    const fs::path path = folder / name;
    std::error_code error;
    fs::copy_file(Cat("/proc/self/fd/", file.fd()), path, error);
    if (!error) fs::permissions(path, fs::perms{0644}, error);
    NNMUX_RETURN_IF_ERROR(Failure(error, path));
    NNMUX_RETURN_IF_ERROR(Sync(path));
  }
  if (chmod(folder.c_str(), 0755) != 0) return ErrnoStatus(Quoted(folder.string()));
  return Sync(folder);
}

void Discard(const fs::path& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

}  // namespace

absl::StatusOr<std::vector<Plugin>> PluginFolder::Read() const {
  const absl::StatusOr<std::vector<fs::path>> paths = List(path_);
  NNMUX_RETURN_IF_ERROR(WithContext(paths.status(), "the plugins' folder"));
  std::map<std::string, fs::path> found;
  for (const fs::path& path : *paths) {
    if (IsFolder(path) && path.filename() != kNoPlugin) {
      found[path.filename()] = path;
    } else if (path.extension() == ".so") {
      found[path.stem()] = path;
    }
  }
  std::vector<Plugin> plugins;
  plugins.reserve(found.size());
  for (const auto& [name, path] : found) {
    absl::StatusOr<Plugin> plugin = ReadOne(name);
    plugins.push_back(plugin.ok() ? *std::move(plugin) : Plugin::Broken(name, plugin.status()));
    plugins.back().path = path;
  }
  return plugins;
}

absl::StatusOr<Plugin> PluginFolder::ReadOne(const std::string& name) const {
  const fs::path library = path_ / (name + ".so");
  const fs::path settings = path_ / (name + ".toml");
  NNMUX_RETURN_IF_ERROR(CheckPluginName(name));
  NNMUX_RETURN_IF_ERROR(CheckOthersCannotReplace(path_));
  PluginFiles files;
  if (const fs::path folder = path_ / name; !IsFolder(folder)) {
    NNMUX_RETURN_IF_ERROR(AddFile(library, files));
  } else if (IsThere(library)) {
    return Invalid("there is both a folder ", Quoted(name), " and a ", Quoted(name + ".so"),
                   "; remove one");
  } else {
    NNMUX_RETURN_IF_ERROR(CheckOthersCannotReplace(folder));
    NNMUX_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, List(folder));
    for (const fs::path& path : paths) {
      if (!IsFolder(path)) NNMUX_RETURN_IF_ERROR(AddFile(path, files));
    }
  }
  if (IsThere(settings)) NNMUX_RETURN_IF_ERROR(AddFile(settings, files));
  return Plugin::Of(name, std::move(files));
}

absl::StatusOr<SealedFile> PluginFolder::ReadSettings(const std::string& name) const {
  for (const fs::path& path : {path_ / name / (name + ".toml"), path_ / (name + ".toml")}) {
    if (!IsThere(path)) continue;
    NNMUX_RETURN_IF_ERROR(CheckOthersCannotReplace(path));
    return SealedFile::CopyFile(path);
  }
  return absl::NotFoundError("it has no settings");
}

absl::Status PluginFolder::Store(const Package& package) const {
  NNMUX_RETURN_IF_ERROR(CheckOthersCannotReplace(path_));
  const fs::path staging = path_ / kStaging;
  const fs::path place = path_ / package.name;
  Discard(staging);
  const absl::Cleanup discard = [&] { Discard(staging); };
  NNMUX_RETURN_IF_ERROR(WriteFolder(package, staging));
  if (renameat2(AT_FDCWD, staging.c_str(), AT_FDCWD, place.c_str(),
                IsThere(place) ? RENAME_EXCHANGE : 0) != 0) {
    return ErrnoStatus(Quoted(place.string()));
  }
  bool found = false;
  return EraseLooseFiles(package.name, found);
}

absl::Status PluginFolder::Erase(const std::string& name) const {
  const fs::path staging = path_ / kStaging;
  const fs::path place = path_ / name;
  bool found = IsFolder(place);
  if (found) {
    Discard(staging);
    if (rename(place.c_str(), staging.c_str()) != 0) return ErrnoStatus(Quoted(place.string()));
    Discard(staging);
  }
  NNMUX_RETURN_IF_ERROR(EraseLooseFiles(name, found));
  return found ? absl::OkStatus() : absl::NotFoundError("the folder has no such plugin");
}

absl::Status PluginFolder::EraseLooseFiles(const std::string& name, bool& found) const {
  for (const fs::path& path : {path_ / (name + ".so"), path_ / (name + ".toml")}) {
    if (!IsThere(path)) continue;
    if (unlink(path.c_str()) != 0) return ErrnoStatus(Quoted(path.string()));
    found = true;
  }
  return Sync(path_);
}

}  // namespace nnmux
