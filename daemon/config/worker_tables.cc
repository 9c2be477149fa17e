#include "daemon/config/worker_tables.h"

#include <algorithm>
#include <cstdlib>

namespace nnmux {
namespace {

std::string DefaultCacheFolder() {
  // The first is systemd's, for the unit's CacheDirectory=.
  for (const auto& [variable, below] : {std::pair{"CACHE_DIRECTORY", "/compiled"},
                                        {"XDG_CACHE_HOME", "/nnmux/compiled"},
                                        {"HOME", "/.cache/nnmux/compiled"}}) {
    const char* const folder = std::getenv(variable);
    if (folder != nullptr && folder[0] == '/') return Cat(folder, below);
  }
  return "";
}

void ReadPaths(const TomlTable& table, std::string_view key, std::vector<std::string>& paths) {
  table.Strings(key, paths);
  if (!std::all_of(paths.begin(), paths.end(),
                   [](const std::string& path) { return path.starts_with('/'); })) {
    table.Refuse(key, "a list of absolute paths");
  }
}

void ReadTimeout(const TomlTable& table, std::string_view key, std::chrono::milliseconds& value) {
  if (table.Duration(key, value) && value.count() == 0) table.Refuse(key, "more than 0");
}

std::map<std::string, std::string> ReadTexts(const TomlTable& table) {
  std::map<std::string, std::string> texts;
  for (const std::string& key : table.Keys()) table.String(key, texts[key]);
  return texts;
}

BackendConfig ReadBackend(const TomlTable& table) {
  BackendConfig backend;
  table.Bool("enabled", backend.enabled);
  backend.settings = ReadTexts(table.Table("settings"));
  backend.environment = ReadTexts(table.Table("environment"));
  ReadPaths(table, "library_path", backend.library_path);
  ReadPaths(table, "paths", backend.paths);
  ReadPaths(table, "devices", backend.devices);
  ReadTimeout(table, "init_timeout", backend.init_timeout);
  ReadTimeout(table, "compile_timeout", backend.compile_timeout);
  ReadTimeout(table, "run_timeout", backend.run_timeout);
  ReadTimeout(table, "release_timeout", backend.release_timeout);
  table.Size("memory", backend.memory);
  table.Integer("most_in_flight", backend.most_in_flight, 0, 1024);
  table.Integer("reserved_cores", backend.reserved_cores, 0, 1024);
  return backend;
}

WorkerLimits ReadLimits(const TomlTable& table, const Machine& machine) {
  // The named models of one backend share a worker, and may be all that the machine is for.
  WorkerLimits limits{.memory = machine.memory / 4 * 3, .scratch_size = machine.memory / 4};
  table.Size("memory", limits.memory);
  table.Size("scratch_size", limits.scratch_size);
  table.Integer("threads", limits.threads, 0, 1 << 20);
  return limits;
}

}  // namespace

WorkersConfig ReadWorkerTables(const TomlTable& file, const Machine& machine) {
  WorkersConfig config{.cache_folder = DefaultCacheFolder()};
  const TomlTable workers = file.Table("workers");
  workers.Text(
      "sandbox", R"("auto", "landlock", "namespace" or "none")", [&](const std::string& text) {
        const std::map<std::string, SandboxKind> kinds = {{"auto", SandboxKind::kAuto},
                                                          {"landlock", SandboxKind::kLandlock},
                                                          {"namespace", SandboxKind::kNamespace},
                                                          {"none", SandboxKind::kNone}};
        if (kinds.contains(text)) config.sandbox = kinds.at(text);
        return kinds.contains(text);
      });
  workers.Integer("most", config.most, 0, 1024);
  config.spare = config.most;
  workers.Integer("spare", config.spare, 0, 1024);
  config.limits = ReadLimits(workers, machine);
  workers.Duration("idle_timeout", config.idle_timeout);
  ReadPaths(workers, "module_folders", config.module_folders);

  const TomlTable cache = file.Table("cache");
  cache.Path("folder", config.cache_folder);
  cache.Size("size", config.cache_size);

  const TomlTable backends = file.Table("backends");
  for (const std::string& name : backends.Keys())
    config.backends[name] = ReadBackend(backends.Table(name));
  return config;
}

}  // namespace nnmux
