#include "daemon/workers/catalogue.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "daemon/config/toml_table.h"

namespace nnmux {
namespace {

namespace fs = std::filesystem;

const fs::path& OwnFolder() {
  static const fs::path kFolder = [] {
    std::error_code ignored;
    return fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() / "lib/nnmux";
  }();
  return kFolder;
}

// Each module's library, from the first folder that has it.
std::map<std::string, fs::path> FindLibraries(const WorkersConfig& config) {
  std::vector<std::string> folders = config.module_folders;
  folders.push_back(OwnFolder());
  std::map<std::string, fs::path> libraries;
  for (const std::string& folder : folders) {
    std::error_code error;
    for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator();
         at.increment(error)) {
      if (at->path().extension() == ".so") libraries.try_emplace(at->path().stem(), at->path());
    }
  }
  return libraries;
}

bool Exists(const std::string& pattern) {
  glob_t found = {};
  const bool exists = glob(pattern.c_str(), 0, nullptr, &found) == 0;
  globfree(&found);
  return exists;
}

absl::Status AddManifest(ModuleSpec& spec) {
  NNMUX_ASSIGN_OR_RETURN(const TomlTable manifest,
                         TomlTable::Load(fs::path(spec.library).replace_extension(".toml")));
  BackendConfig& config = spec.config;
  const auto list = [&](std::string_view key) {
    std::vector<std::string> items;
    manifest.Strings(key, items);
    return items;
  };
  // Whoever names a device or a library knows better than the manifest where it is.
  const bool is_placed =
      !config.devices.empty() || !config.paths.empty() || !config.library_path.empty();
  for (const std::string& item : list("paths")) config.paths.push_back(item);
  for (const std::string& item : list("devices")) config.devices.push_back(item);
  for (const std::string& item : list("library_path")) config.library_path.push_back(item);
  for (const std::string& item : list("environment")) {
    const std::pair<std::string, std::string> variable =
        absl::StrSplit(item, absl::MaxSplits('=', 1));
    config.environment.insert(variable);
  }
  const std::vector<std::string> needs = list("needs");
  std::string hint;
  manifest.String("hint", hint);
  manifest.Bool("loads_from_scratch", spec.loads_from_scratch);
  NNMUX_RETURN_IF_ERROR(manifest.Finish());
  if (is_placed || needs.empty() || AnyExists(needs)) return absl::OkStatus();
  return absl::NotFoundError(
      Cat("there is no ", absl::StrJoin(needs, " or "), hint.empty() ? "" : "; ", hint));
}

}  // namespace

bool AnyExists(const std::vector<std::string>& patterns) {
  return std::any_of(patterns.begin(), patterns.end(), Exists);
}

std::vector<std::string> ListModules(const WorkersConfig& config) {
  std::vector<std::string> names;
  for (const auto& [name, library] : FindLibraries(config)) names.push_back(name);
  return names;
}

absl::StatusOr<ModuleSpec> FindModule(const WorkersConfig& config, const std::string& name) {
  const auto unavailable = [&](const auto&... why) {
    return absl::UnavailableError(Cat("backend ", Quoted(name), ": ", why...));
  };
  const std::map<std::string, fs::path> libraries = FindLibraries(config);
  const auto library = libraries.find(name);
  if (library == libraries.end()) {
    return unavailable("its module is not in ", OwnFolder().string(),
                       "; install it, or add its folder to workers.module_folders");
  }
  ModuleSpec spec{.name = name,
                  .program = OwnFolder() / "nnmux-worker",
                  .library = library->second,
                  .sandbox = config.sandbox,
                  .cache_folder = config.cache_folder,
                  .cache_size = config.cache_size,
                  .limits = config.limits};
  if (const auto own = config.backends.find(name); own != config.backends.end())
    spec.config = own->second;
  if (!spec.config.enabled) return unavailable("backends.", name, ".enabled is false");
  const absl::Status status = AddManifest(spec);
  if (!status.ok()) return unavailable(status.message());
  // A module's own files are in a folder of its name, beside it.
  spec.config.paths.push_back(fs::path(spec.library).replace_extension());
  return spec;
}

}  // namespace nnmux
