#pragma once

#include "backends/module.h"
#include "backends/opencl/api.h"
#include "backends/opencl/settings.h"
#include "kernels/opencl/launch.h"

namespace nnmux::opencl {

using Memory = Owned<cl_mem>;
using Event = Owned<cl_event>;

// One OpenCL device with its context and queues. Thread-safe.
struct Device {
  // Of the devices that `settings` allow: a GPU with its own memory, else any GPU, else any.
  static absl::StatusOr<Device> Open(const Settings& settings, bool allow_fp16);

  template <typename T>
  T Get(cl_device_info what) const {
    return Query<T>(cl.GetDeviceInfo, id, what);
  }
  bool Has(std::string_view extension) const;
  // Null if the platform lacks it.
  template <typename Function>
  Function Extension(const char* name) const {
    return reinterpret_cast<Function>(cl.GetExtensionFunctionAddressForPlatform(platform, name));
  }

  // Kernels can address every byte of it. With `contents` it is a read-only copy of those.
  absl::StatusOr<Memory> Allocate(size_t bytes, const void* contents = nullptr) const;
  // How long a finished command ran, or 0 if the driver does not tell.
  int64_t Nanoseconds(cl_event event) const;

  Api cl;
  cl_platform_id platform = nullptr;
  cl_device_id id = nullptr;
  std::string extensions;
  DeviceInfo info;
  Traits traits;
  size_t largest_buffer = 0;
  Owned<cl_context> context;
  // In order, and with profiling.
  PerPriority<Owned<cl_command_queue>> queues;
};

}  // namespace nnmux::opencl
