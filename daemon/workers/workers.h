// Backends that run in sandboxed child processes. docs/backends.md describes them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "backends/module.h"
#include "daemon/config/config.h"
#include "daemon/workers/package.h"

namespace nnmux {

struct BackendReport {
  std::string name;
  // "untried"; "ready"; "absent", if it is switched off or lacks its library or device; or
  // "failed".
  std::string state;
  absl::StatusOr<DeviceInfo> device;  // Or why the backend cannot be used.
  std::string sandbox;                // "landlock", "namespace" or "none"; empty if none has run.
  int workers = 0;                    // Running now.
  int64_t restarts = 0;               // Workers lost to a fault.
  std::string last_fault;
};

// Thread-safe. It starts no process until a backend is probed or opened, and must outlive
// all that is made from its backends.
class Workers {
 public:
  struct Options {
    // The tenant whose models it runs, or empty for the administrator's named models. Owners share
    // no worker and no cache entry.
    std::string owner;
    bool allow_fp16 = false;
    // Code for the module to load. Each distinct list has workers of its own.
    Packages packages;
  };

  // `threads` is how many cores one run may use, and `fifo_priority` is that of the CPU's realtime
  // threads, or 0. The caller's scheduling policy must be the ordinary one.
  explicit Workers(int threads, int fifo_priority = 0);
  ~Workers();

  // Applies to workers that start afterwards. A change makes Probe() ask again.
  void Configure(const WorkersConfig& config);

  // The modules that are installed, in order, whether or not they can be used.
  std::vector<std::string> Names() const;

  // Whether the backend is not plainly absent, and one of its device nodes exists. It starts
  // nothing.
  bool MayHaveAccelerator(const std::string& name) const;

  // The backend's device, or UNAVAILABLE with the cause and the fix. The first call starts a
  // worker, unless the backend is plainly absent, and so can take long. The answer is remembered: a
  // failure for some seconds.
  absl::StatusOr<DeviceInfo> Probe(const std::string& name);

  // Fails as Probe() does. Equal arguments give the same backend, whose worker starts on demand.
  // What is made from it keeps it alive, and survives the loss of the worker. A fault fails a call
  // or a run with UNAVAILABLE, and a quarantined model fails with FAILED_PRECONDITION.
  absl::StatusOr<std::shared_ptr<const Backend>> Open(const std::string& name,
                                                      const Options& options);

  // The operators that a module finds in a package, which a worker of its own opens. What they say
  // is that package's word. Takes long.
  absl::StatusOr<std::vector<PluginOperator>> Inspect(const std::string& name,
                                                      std::shared_ptr<const Package> package);

  // Every module. With `probe` it can take long, and asks again those that had failed. Without, it
  // does not block, and a backend that has not been probed has the error UNKNOWN.
  std::vector<BackendReport> Survey(bool probe) const;

  // Backend::Review() for all of them. Never blocks.
  void Review();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace nnmux
