#pragma once

#include <map>
#include <mutex>

#include "backends/opencl/device.h"

namespace nnmux::opencl {

// One kernel with one set of macros, built for the device.
struct Program {
  std::string kernel;
  Owned<cl_program> built;
  int largest_group = 1;  // A power of two.
  size_t number = 0;      // Counts the device's programs.
};

// Builds each program once, and keeps its binary in the cache. There are a few dozen at most,
// whatever the models. Thread-safe.
class Programs {
 public:
  // `cache` may be null.
  Programs(const Device& device, CompileCache* cache);

  // The result lives as long as this. Can take seconds.
  absl::StatusOr<const Program*> Get(const Launch& launch);

 private:
  absl::StatusOr<Program> Make(const std::string& kernel, const std::string& options) const;

  const Device& device_;
  CompileCache* const cache_;
  std::string common_options_;
  std::mutex mutex_;
  std::map<std::string, Program> programs_;
};

}  // namespace nnmux::opencl
