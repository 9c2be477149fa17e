#pragma once

#include "backends/ops/gpu.h"
#include "shm/buffer.h"

namespace nnmux::ops {

// The driver's own clImportMemoryARM, or null.
decltype(&clImportMemoryARM) DriversImport(const Gpu& gpu);

// One tensor of an RKNN operator on the GPU: memory with an fd of its own, since kernels often
// ignore offsets, and the buffer that importing it gives. That is the driver's import of a dma-buf
// where it can make one, and otherwise a buffer over the host's memory.
class GpuMemory {
 public:
  static absl::StatusOr<std::unique_ptr<GpuMemory>> Create(const Gpu& gpu, cl_command_queue queue,
                                                           size_t bytes);
  // The queue must be idle. It also releases the imports that the plugin has leaked.
  ~GpuMemory();

  const Buffer& buffer() const { return *buffer_; }
  // A reference, which the caller should release.
  cl_mem Import();

  // The host has the memory at first. These wait for the queue. Only what has been imported is read
  // back, so that a plugin may also fill an output through its address.
  absl::Status GiveToDevice(bool with_contents = true);
  absl::Status GiveToHost(bool with_contents = true);

 private:
  GpuMemory(const Gpu& gpu, cl_command_queue queue) : gpu_(gpu), queue_(queue) {}

  const Gpu& gpu_;
  cl_command_queue queue_;
  cl_int (*const retain_)(cl_mem) = gpu_.library().Find<cl_int(cl_mem)>("clRetainMemObject");
  size_t bytes_ = 0;
  std::unique_ptr<Buffer> buffer_;
  opencl::Memory memory_;
  bool is_drivers_import_ = false;
  bool is_on_device_ = false;
  uint64_t imports_ = 0;
};

}  // namespace nnmux::ops
