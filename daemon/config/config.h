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

// Past one of these a worker is ended. 0 for no limit.
struct WorkerLimits {
  bool operator==(const WorkerLimits&) const = default;

  // These two are for all of a tenant's workers together, and for each of the administrator's.
  uint64_t memory = 0;  // Private, and resident or swapped.
  uint64_t scratch_size = 0;
  int threads = 1024;  // Of one worker and the programs that it runs.
};

struct WorkersConfig {
  bool operator==(const WorkersConfig&) const = default;

  SandboxKind sandbox = SandboxKind::kAuto;
  int most = 16;   // For tenants' models, at once.
  int spare = 16;  // Beyond those, for tenants that have hardly any.
  WorkerLimits limits;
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
  // What makes a remote client this tenant: any of these bearer tokens, or a verified certificate
  // with any of these names.
  std::vector<std::string> tokens;
  std::vector<std::string> certificate_names;
};

// Who may connect to a socket.
struct SocketAccess {
  bool operator==(const SocketAccess&) const = default;

  mode_t mode = 0666;
  std::optional<gid_t> group;  // Without one, the daemon's.
};

struct TenantSocket {
  std::string path;  // Empty for a tenant whose clients are all remote.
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
  TenantRules anonymous;                        // For remote clients without credentials.
  Limit total_fds;                              // For all tenants together.
};

// The tenant of the administration socket. No other may have the name.
inline constexpr char kAdministrator[] = "admin";

// The tenant of all remote clients without credentials.
inline constexpr char kAnonymous[] = "remote:anonymous";

// PEM files. Without a certificate there is no TLS.
struct TlsFiles {
  bool operator==(const TlsFiles&) const = default;

  std::string certificate;  // The daemon's own, and then its chain.
  std::string key;
  std::string client_ca;  // Empty if clients are not asked for certificates.
};

struct RemoteConfig {
  bool enabled() const { return !listen.empty() || !http_listen.empty(); }
  bool has_tls() const { return !tls.certificate.empty(); }

  // Each is HOST:PORT, or empty.
  std::string listen;       // gRPC.
  std::string http_listen;  // REST.
  bool allow_anonymous = false;
  TlsFiles tls;
  int connections = 1024;  // To each of the two addresses.
  uint64_t message_size = uint64_t{256} << 20;
  std::chrono::milliseconds handshake_timeout = std::chrono::seconds(10);
  // For a request to arrive, or its answer to be taken.
  std::chrono::milliseconds request_timeout = std::chrono::seconds(60);
  // How long a stopping daemon reports NOT_SERVING before it refuses work.
  std::chrono::milliseconds drain_delay{0};
};

struct Config {
  std::string socket;
  std::string admin_socket;  // Empty for the one that shm/addresses.h derives from `socket`.
  CpuConfig cpu;
  ModelsConfig models;
  OpsConfig ops;
  BuffersConfig buffers;
  MetricsConfig metrics;
  RemoteConfig remote;
  TenantsConfig tenants;
  WorkersConfig workers;
};

}  // namespace nnmux
