// What the kernel offers on any dma-buf, whoever exported it.
#pragma once

#include "base/status.h"

namespace nnmux {

// Safe on any fd: it never waits for a file system that a peer controls.
bool IsDmaBuf(int fd);

// The values are those of DMA_BUF_SYNC_READ and DMA_BUF_SYNC_WRITE.
enum class CpuAccess { kRead = 1, kWrite = 2, kReadWrite = 3 };

// These bracket a CPU's access to the mapping, to keep its caches coherent with devices. They keep
// no one else out. Beginning waits for the buffer's implicit fences: for those of devices that
// write, and unless `access` is kRead, of those that read. Some exporters wait at the end too.
absl::Status BeginCpuAccess(int fd, CpuAccess access);
absl::Status EndCpuAccess(int fd, CpuAccess access);

// The same, but these return false if a signal interrupted them, and must then be called again.
absl::StatusOr<bool> TryBeginCpuAccess(int fd, CpuAccess access);
absl::StatusOr<bool> TryEndCpuAccess(int fd, CpuAccess access);

}  // namespace nnmux
