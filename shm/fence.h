// Fences: sync_files, and the implicit ones that drivers attach to dma-bufs. Nothing here blocks.
#pragma once

#include <cstdint>

#include "base/status.h"
#include "base/unique_fd.h"
#include "shm/dma_buf.h"

namespace nnmux {

// Safe on any fd.
bool IsSyncFile(int fd);

// Whether a sync_file has signalled; until then, poll() finds it unreadable. FAILED_PRECONDITION if
// it has signalled with an error.
absl::StatusOr<bool> HasSignalled(int sync_file);

// The event that poll() gives for a dma-buf when no implicit fence stands before `access`.
int16_t ReadyEvent(CpuAccess access);
bool IsReady(int dma_buf, CpuAccess access);

// A sync_file of the implicit fences that now stand before `access`. Unlike the dma-buf itself, it
// tells of errors. Invalid before Linux 6.0.
UniqueFd ExportImplicitFence(int dma_buf, CpuAccess access);

// Makes `sync_file` an implicit fence of a dma-buf, as of a device that has that `access` to it.
// False before Linux 6.0.
bool AttachImplicitFence(int dma_buf, int sync_file, CpuAccess access);

}  // namespace nnmux
