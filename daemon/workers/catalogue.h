// Finds the installed modules. nnmux_module(), in cmake/targets.cmake, makes their files.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/config/config.h"

namespace nnmux {

struct SharedUse;

// All that it takes to start a worker.
struct ModuleSpec {
  std::string name;
  std::string program;
  std::string library;
  BackendConfig config;  // The administrator's, with what the module's manifest adds.
  SandboxKind sandbox = SandboxKind::kAuto;
  std::string cache_folder;
  uint64_t cache_size = 0;
  // For libraries that a vendor's runtime opens by name alone, and that arrive after the start.
  bool loads_from_scratch = false;
  WorkerLimits limits;
  std::shared_ptr<SharedUse> shared_use;  // FindModule() leaves it null.
};

// Whether any of the patterns matches a file.
bool AnyExists(const std::vector<std::string>& patterns);

std::vector<std::string> ListModules(const WorkersConfig& config);

// UNAVAILABLE, with the fix, if the module is missing or switched off, or plainly has no device.
absl::StatusOr<ModuleSpec> FindModule(const WorkersConfig& config, const std::string& name);

}  // namespace nnmux
