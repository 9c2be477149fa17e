#include "shm/allocators/exporters.h"

#include <fcntl.h>
#include <linux/dma-heap.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <xf86drm.h>

#include "shm/memfd.h"

namespace nnmux {

absl::StatusOr<UniqueFd> ExportFromHeap(int heap, size_t size) {
  dma_heap_allocation_data request = {.len = size, .fd_flags = O_RDWR | O_CLOEXEC};
  if (TEMP_FAILURE_RETRY(ioctl(heap, DMA_HEAP_IOCTL_ALLOC, &request)) != 0) {
    return ErrnoStatus("DMA_HEAP_IOCTL_ALLOC");
  }
  return UniqueFd(static_cast<int>(request.fd));
}

absl::StatusOr<UniqueFd> ExportFromUdmabuf(int udmabuf, size_t size) {
  NNMUX_ASSIGN_OR_RETURN(const UniqueFd pages, CreateSizedMemfd("nnmux-udmabuf", size));
  udmabuf_create request = {
      .memfd = static_cast<uint32_t>(pages.get()), .flags = UDMABUF_FLAGS_CLOEXEC, .size = size};
  UniqueFd fd(TEMP_FAILURE_RETRY(ioctl(udmabuf, UDMABUF_CREATE, &request)));
  if (fd.valid()) return fd;
  if (errno == EINVAL)
    return OverLimit("UDMABUF_CREATE refuses the size; see the module's size_limit_mb");
  return ErrnoStatus("UDMABUF_CREATE");
}

absl::StatusOr<UniqueFd> ExportFromDrm(int card, size_t size) {
  // A dumb buffer is a picture. Rows of 4096 bytes suit any driver's alignment.
  constexpr uint32_t kRowBytes = 4096;
  if (size > UINT32_MAX) return OverLimit("a dumb buffer must be smaller than 4 GiB");
  drm_mode_create_dumb picture = {
      .height = static_cast<uint32_t>(size / kRowBytes), .width = kRowBytes / 4, .bpp = 32};
  if (drmIoctl(card, DRM_IOCTL_MODE_CREATE_DUMB, &picture) != 0) {
    return ErrnoStatus("DRM_IOCTL_MODE_CREATE_DUMB");
  }
  int fd = -1;
  const absl::Status status =
      drmPrimeHandleToFD(card, picture.handle, DRM_CLOEXEC | DRM_RDWR, &fd) == 0
          ? absl::OkStatus()
          : ErrnoStatus("exporting a dumb buffer");
  drmCloseBufferHandle(card, picture.handle);  // The dma-buf keeps the memory.
  if (!status.ok()) return status;
  return UniqueFd(fd);
}

void DropDrmMaster(int card) {
  if (drmIsMaster(card) != 0) drmDropMaster(card);
}

}  // namespace nnmux
