// A backend as a shared library that a worker loads.
//
// A module implements backend.h, with one difference: Execution::Start() may do the whole run, and
// complete the request, before it returns. The worker calls it on a thread that has the request's
// class, so runs of different classes, and compiles, overlap. A module and its worker come from one
// build, and share C++ types.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/backend.h"
#include "backends/plugin_operator.h"

namespace nnmux {

// What is worth keeping across restarts, such as device binaries and tuned sizes. Any entry may be
// gone at any time. Thread-safe, and slow: not for use during a run.
class CompileCache {
 public:
  // `key` is any text that covers all that the entry was made from: the source or the weights, and
  // the options. The module's name and its DeviceInfo are added to it.
  virtual std::optional<std::string> Get(std::string_view key) = 0;
  virtual void Put(std::string_view key, std::string_view entry) = 0;

 protected:
  ~CompileCache() = default;
};

enum class DeviceKind { kCpu, kGpu, kNpu };

// How the daemon shares a device out.
enum class Sharing {
  // One run has the device, and is held in Request::MakeWay() while another has its turn.
  kSlices,
  // Each core takes one run, to its end (Request::core). Different cores' runs overlap, each on a
  // thread and in an Execution of its own.
  kWholeRuns,
  // The work is done on the worker's own threads, which Linux ranks by their class.
  kByThreads,
};

struct DeviceInfo {
  DeviceKind kind = DeviceKind::kCpu;  // kCpu for whatever runs on the machine's own cores.
  std::string name;                    // Such as "Mali-G610".
  std::string runtime_version;         // Of the vendor's library and driver.
  Sharing sharing = Sharing::kSlices;
  int cores = 1;  // For kWholeRuns; at most 8.
  // For `nnmux doctor`: the library that was opened, what has not been tested, and the like.
  std::vector<std::string> notes;
};

// A private copy of the files that an administrator installed under one name.
struct PackageFolder {
  std::string name;
  std::string folder;
  std::string entry;  // The name, in `folder`, of the library to open first.
};

// It outlives the backend.
struct ModuleEnvironment {
  std::map<std::string, std::string> settings;  // From the configuration's [backends.NAME].
  bool allow_fp16 = false;
  int threads = 1;  // How many cores a run may use.
  CompileCache* cache = nullptr;
  // Plugins, for the module `ops`. For a vendor's module, the packages stored for its runtime.
  std::vector<PackageFolder> packages;
};

struct OpenedModule {
  std::unique_ptr<Backend> backend;
  DeviceInfo device;
  std::vector<PluginOperator> operators;  // What the module `ops` found in its packages.
};

// UNAVAILABLE, with the cause and the fix, if the library or the device is missing.
using OpenModuleFunction = absl::StatusOr<OpenedModule>(const ModuleEnvironment& environment);

}  // namespace nnmux

// The one symbol that a module exports.
extern "C" [[gnu::visibility("default")]] nnmux::OpenModuleFunction* const kNnmuxOpenModule;
