#pragma once

#include <map>
#include <mutex>

#include "backends/opencl/device.h"
#include "backends/vendor/library.h"

namespace nnmux::ops {

// The OpenCL device that all the plugins in this process share. One that runs on the processor,
// as PoCL's does, counts. Thread-safe.
class Gpu {
 public:
  // The first call opens it. The error suits PluginOperator::problem.
  static absl::StatusOr<const Gpu*> Get(const ModuleEnvironment& environment);

  const opencl::Api& cl() const { return device_.cl; }
  const opencl::Device& device() const { return device_; }
  cl_context context() const { return device_.context.get(); }
  // In order, and with profiling.
  cl_command_queue queue(Priority priority) const { return device_.queues[priority].get(); }
  // For the functions that Api lacks.
  const vendor::Library& library() const { return library_; }

  // A new kernel, with arguments of its own. Each program is built once, which can take seconds,
  // and its binary is kept across restarts.
  absl::StatusOr<opencl::Owned<cl_kernel>> MakeKernel(std::string_view source,
                                                      const std::string& options,
                                                      const std::string& name) const;

 private:
  static absl::StatusOr<const Gpu*> Open(const ModuleEnvironment& environment);
  Gpu(opencl::Device device, vendor::Library library, CompileCache* cache)
      : device_(std::move(device)), library_(std::move(library)), cache_(cache) {}

  const opencl::Device device_;
  const vendor::Library library_;
  CompileCache* const cache_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::string, std::string>, opencl::Owned<cl_program>> programs_;
};

}  // namespace nnmux::ops
