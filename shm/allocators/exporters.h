// The three ways to have the kernel make a dma-buf. Each takes its open device and a whole number
// of pages, and gives a writable dma-buf of at least that size, whose contents are not promised.
#pragma once

#include <cstddef>
#include <string>

#include "base/status.h"
#include "base/unique_fd.h"

namespace nnmux {

absl::StatusOr<UniqueFd> ExportFromHeap(int heap, size_t size);
absl::StatusOr<UniqueFd> ExportFromUdmabuf(int udmabuf, size_t size);
// `card` is a primary node, as render nodes have no dumb buffers.
absl::StatusOr<UniqueFd> ExportFromDrm(int card, size_t size);

// Whoever opens an unused primary node becomes its master, and keeps a display server out.
void DropDrmMaster(int card);

}  // namespace nnmux
