// The daemon's settings, from its flags and its TOML file. docs/configuration.md describes each.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/priority.h"

namespace nnmux {

struct CpuConfig {
  int threads = 0;         // 0 for one on each core that the daemon may use.
  std::vector<int> cores;  // Empty for all of those.
  // SCHED_FIFO's priority for realtime work, or 0 for none. The default is below
  // the kernel's interrupt threads, at 50, which a camera needs.
  int realtime_priority = 40;
  bool lock_memory = false;
};

struct ModelsConfig {
  std::string folder;  // Empty for no named models.
  // A model that has not run for this long is suspended. 0 for never.
  std::chrono::milliseconds idle_timeout = std::chrono::minutes(10);
  // Above this many bytes of compiled models, the least recently used are suspended. 0 for no
  // limit.
  uint64_t memory_budget = 0;
};

struct OpsConfig {
  std::string folder;  // Empty for no plugins.
};

struct BuffersConfig {
  std::string dma_heap = "system";  // A name in /dev/dma_heap.
};

struct MetricsConfig {
  std::string listen;  // HOST:PORT for Prometheus to scrape, or empty.
};

// One module's [backends.NAME].
struct BackendConfig {
  bool operator==(const BackendConfig&) const = default;

  bool enabled = true;
  std::map<std::string, std::string> settings;
  std::map<std::string, std::string> environment;
  std::vector<std::string> library_path;
  // Beyond what the module asks for: to read and run, and to read and write. Patterns, as glob(7).
  std::vector<std::string> paths;
  std::vector<std::string> devices;
  // After these, a worker counts as hung.
  std::chrono::milliseconds init_timeout = std::chrono::seconds(30);
  std::chrono::milliseconds compile_timeout = std::chrono::minutes(5);
  std::chrono::milliseconds run_timeout = std::chrono::seconds(60);
  std::chrono::milliseconds release_timeout = std::chrono::seconds(10);
  uint64_t memory = 0;  // A worker's private memory. 0 for no limit.
  // For a device whose cores each take a whole run.
  int most_in_flight = 0;  // 0 for one on each core.
  int reserved_cores = 0;  // For realtime work only.
};

enum class SandboxKind { kAuto, kLandlock, kNamespace, kNone };

struct WorkersConfig {
  bool operator==(const WorkersConfig&) const = default;

  SandboxKind sandbox = SandboxKind::kAuto;
  int most = 16;  // For tenants' models, at once.
  std::chrono::milliseconds idle_timeout = std::chrono::seconds(30);  // For one with no models.
  std::vector<std::string> module_folders;                            // Before the daemon's own.
  std::string cache_folder;                                           // Empty for no cache.
  uint64_t cache_size = uint64_t{512} << 20;
  std::map<std::string, BackendConfig> backends;
};

struct Limit {
  uint64_t value = UINT64_MAX;
  std::string key;  // The setting that changes it.
};

// What all the clients of one tenant may hold together.
struct Limits {
  Limit connections;
  Limit fds;
  Limit calls;
  Limit queue_depth;
  Limit mapped_memory;
  Limit model_memory;
  Limit working_memory;
};

// gRPC gives each call in progress a thread. One tenant may have half of them.
inline constexpr int kMostGrpcThreads = 2048;

struct TenantRules {
  std::string table;  // Where the file has them, such as "users.alice"; empty if it does not.
  Priority priority = Priority::kNormal;
  // Without one, it is normal, or realtime for those whom RealtimeConfig names.
  std::optional<Priority> highest_priority;
  // Patterns of the named models that it sees.
  std::vector<std::string> models = {"*"};
  Limits limits;
};

// Who may connect to a socket.
struct SocketAccess {
  bool operator==(const SocketAccess&) const = default;

  mode_t mode = 0666;
  std::optional<gid_t> group;  // Without one, the daemon's.
};

struct TenantSocket {
  std::string path;
  SocketAccess access = {.mode = 0660};
  TenantRules rules;
};

// The users who may ask for realtime.
struct RealtimeConfig {
  std::string group = "nnmux-realtime";
  std::optional<gid_t> gid;  // None if there is no such group.
  bool own_user = false;
};

struct TenantsConfig {
  RealtimeConfig realtime;
  TenantRules everyone;  // For each user that `users` does not have.
  std::map<uid_t, TenantRules> users;
  std::map<std::string, TenantSocket> sockets;  // By name.
  Limit total_fds;                              // For all tenants together.
};

// The tenant of the administration socket. No other may have the name.
inline constexpr char kAdministrator[] = "admin";

struct Config {
  std::string socket;
  std::string admin_socket;  // Empty for the one that shm/addresses.h derives from `socket`.
  CpuConfig cpu;
  ModelsConfig models;
  OpsConfig ops;
  BuffersConfig buffers;
  MetricsConfig metrics;
  TenantsConfig tenants;
  WorkersConfig workers;
};

}  // namespace nnmux
