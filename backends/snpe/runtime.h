#pragma once

#include <memory>

#include "backends/module.h"
#include "backends/snpe/settings.h"

namespace nnmux::snpe {

// The library, with what it can use on this machine and with the UDO packages added.
struct Runtime {
  static absl::StatusOr<std::unique_ptr<const Runtime>> Open(const ModuleEnvironment& environment);

  // Those of `wanted` that are available, in order. FAILED_PRECONDITION if none is.
  absl::StatusOr<std::vector<Processor>> Choose(std::span<const Processor> wanted) const;

  Api api;
  Settings settings;
  std::string platform_options;
  bool allow_fp16 = false;
  CompileCache* cache = nullptr;  // May be null.
  // Of the packages that SNPE refused, each with its reason.
  std::vector<std::string> package_errors;
  DeviceInfo device;
};

}  // namespace nnmux::snpe
