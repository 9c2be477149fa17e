#pragma once

#include <span>

#include "backends/opencl/workspace.h"
#include "shm/buffer.h"

namespace nnmux::opencl {

// Lets kernels use clients' dma-bufs in place, through whichever extension the driver has. It
// remembers the buffers of the latest runs, refused ones too. Not thread-safe.
class Importer {
 public:
  Importer(const Device& device, const Settings& settings);

  // Starts a run, and lets go of the buffers that are gone.
  void Begin();
  // Where kernels find the `bytes` at `address`, or nothing if those have to be copied.
  std::optional<Location> Find(const Request& request, const std::byte* address, size_t bytes);
  // These bracket the kernels that use what has been found since Begin().
  absl::Status Acquire(cl_command_queue queue) const;
  absl::Status Release(cl_command_queue queue) const;

 private:
  enum class Route { kNone, kKhronos, kArm, kQualcomm };
  struct Import {
    std::weak_ptr<const Buffer> buffer;
    Memory memory;  // Null if the driver refused.
    size_t bytes = 0;
    bool in_use = false;
  };

  Import Make(const std::shared_ptr<const Buffer>& buffer) const;
  absl::Status HandOver(clEnqueueAcquireExternalMemObjectsKHR_fn function,
                        cl_command_queue queue) const;

  const Device& device_;
  Route route_ = Route::kNone;
  decltype(&clImportMemoryARM) import_arm_ = nullptr;
  clEnqueueAcquireExternalMemObjectsKHR_fn acquire_ = nullptr;
  clEnqueueReleaseExternalMemObjectsKHR_fn release_ = nullptr;
  std::vector<Import> imports_;
  std::vector<cl_mem> in_use_;
};

}  // namespace nnmux::opencl
