#include "daemon/config/config_file.h"

#include <sched.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "daemon/config/remote_table.h"
#include "daemon/config/tenant_tables.h"
#include "daemon/config/units.h"
#include "daemon/config/worker_tables.h"
#include "exec/pool.h"
#include "shm/addresses.h"

namespace nnmux {
namespace {

void ReadCores(const TomlTable& table, const Machine& machine, std::vector<int>& cores) {
  std::string list;
  if (table.IsText("cores")) {
    table.String("cores", list);
  } else if (std::vector<int64_t> numbers; table.Integers("cores", numbers, 0, CPU_SETSIZE - 1)) {
    list = absl::StrJoin(numbers, ",");
  }
  if (list.empty()) return;
  const std::optional<std::vector<int>> parsed = ParseCores(list);
  const std::vector<int>& allowed = machine.allowed_cores;
  if (!parsed) return table.Refuse("cores", R"(cores such as "0-3,6" or [0, 1])");
  cores = *parsed;
  if (!std::includes(allowed.begin(), allowed.end(), cores.begin(), cores.end())) {
    table.Refuse("cores", Cat("cores that the daemon may use: ", absl::StrJoin(allowed, ",")));
  }
}

CpuConfig ReadCpu(const TomlTable& table, const Flags& flags, const Machine& machine) {
  CpuConfig cpu;
  table.Integer("threads", cpu.threads, 0, Pool::kMaxThreads);
  cpu.threads = flags.threads.value_or(cpu.threads);
  ReadCores(table, machine, cpu.cores);
  table.Integer("realtime_priority", cpu.realtime_priority, 0, sched_get_priority_max(SCHED_FIFO));
  table.Bool("lock_memory", cpu.lock_memory);
  return cpu;
}

ModelsConfig ReadModels(const TomlTable& table, const Flags& flags) {
  ModelsConfig models;
  table.Path("folder", models.folder);
  std::error_code ignored;
  if (flags.models) {
    models.folder = *flags.models;
  } else if (!models.folder.empty() && !std::filesystem::is_directory(models.folder, ignored)) {
    table.Refuse("folder", Cat("a folder at ", Quoted(models.folder)));
  }
  table.Duration("idle_timeout", models.idle_timeout);
  table.Size("memory_budget", models.memory_budget);
  return models;
}

// That of the unit's StateDirectory=nnmux/ops. Any other is that of a service that has started a
// daemon of its own, and the libraries in it are no plugins.
std::string DefaultOpsFolder() {
  const char* const folders = std::getenv("STATE_DIRECTORY");
  for (std::string folder :
       std::vector<std::string>(absl::StrSplit(folders != nullptr ? folders : "", ':'))) {
    if (folder.ends_with("/nnmux/ops")) return folder;
  }
  return "";
}

OpsConfig ReadOps(const TomlTable& table, const Flags& flags) {
  OpsConfig ops{.folder = DefaultOpsFolder()};
  table.Path("folder", ops.folder);
  std::error_code ignored;
  if (flags.ops) {
    ops.folder = *flags.ops;
  } else if (!ops.folder.empty() && !std::filesystem::is_directory(ops.folder, ignored)) {
    table.Refuse("folder", Cat("a folder at ", Quoted(ops.folder)));
  }
  return ops;
}

BuffersConfig ReadBuffers(const TomlTable& table) {
  BuffersConfig buffers;
  table.Text("dma_heap", R"(a name in /dev/dma_heap, such as "system")",
             [&](const std::string& text) {
               buffers.dma_heap = text;
               return !text.empty() && text.find('/') == std::string::npos;
             });
  return buffers;
}

MetricsConfig ReadMetrics(const TomlTable& table) {
  MetricsConfig metrics;
  ReadAddress(table, "listen", metrics.listen);
  return metrics;
}

}  // namespace

absl::StatusOr<Config> LoadConfig(const Flags& flags, const Machine& machine) {
  NNMUX_ASSIGN_OR_RETURN(const TomlTable file, flags.config ? TomlTable::Load(*flags.config)
                                                            : TomlTable::Parse("", "defaults"));
  Config config{.socket = kSystemSocket};
  file.Path("socket", config.socket);
  if (config.socket.empty()) file.Refuse("socket", "a path");
  file.Path("admin_socket", config.admin_socket);
  config.socket = flags.socket.value_or(config.socket);
  config.admin_socket = flags.admin_socket.value_or(config.admin_socket);
  config.cpu = ReadCpu(file.Table("cpu"), flags, machine);
  config.models = ReadModels(file.Table("models"), flags);
  config.ops = ReadOps(file.Table("ops"), flags);
  config.buffers = ReadBuffers(file.Table("buffers"));
  config.metrics = ReadMetrics(file.Table("metrics"));
  config.remote = ReadRemoteTable(file.Table("remote"), flags);
  config.tenants = ReadTenantTables(file, config, machine);
  config.workers = ReadWorkerTables(file, machine);
  NNMUX_RETURN_IF_ERROR(file.Finish());
  NNMUX_RETURN_IF_ERROR(CheckRemote(config));
  if (config.socket.empty()) return Invalid("--socket is empty; expected a path");
  if (CanonicalSocketPath(config.admin_socket) == CanonicalSocketPath(config.socket)) {
    return Invalid("the administration socket is ", Quoted(config.admin_socket),
                   "; expected a path other than the clients'");
  }
  return config;
}

}  // namespace nnmux
