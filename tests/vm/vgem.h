// Dma-bufs and fences, straight from the kernel. Failures throw.
#pragma once

#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <xf86drm.h>

#include <fstream>
#include <system_error>
#include <vector>

#include "base/status.h"
#include "base/unique_fd.h"

namespace nnmux::testing {

inline int Must(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

// The driver that exported a dma-buf, or nothing for any other fd.
inline std::string ExporterOf(int fd) {
  struct statfs file_system = {};
  if (fstatfs(fd, &file_system) != 0 || file_system.f_type != DMA_BUF_MAGIC) return "";
  std::ifstream info(Cat("/proc/self/fdinfo/", fd));
  std::string word;
  while (info >> word && word != "exp_name:") {
  }
  info >> word;
  return word;
}

// A dumb buffer of the vgem driver, whose fences a program signals. They also signal after 10 s.
class VgemBuffer {
 public:
  VgemBuffer() {
    drm_mode_create_dumb picture = {.height = 4, .width = 1024, .bpp = 32};
    Must(drmIoctl(card_.get(), DRM_IOCTL_MODE_CREATE_DUMB, &picture), "creating a dumb buffer");
    handle_ = picture.handle;
  }

  // The first export settles the mode of them all.
  UniqueFd Export(uint32_t mode = DRM_RDWR) const {
    int fd = -1;
    Must(drmPrimeHandleToFD(card_.get(), handle_, DRM_CLOEXEC | mode, &fd), "exporting");
    return UniqueFd(fd);
  }

  // Through the card, which can write whatever the dma-buf's mode.
  void Write(size_t offset, const std::vector<float>& values) const {
    drm_mode_map_dumb place = {.handle = handle_};
    Must(drmIoctl(card_.get(), DRM_IOCTL_MODE_MAP_DUMB, &place), "finding a dumb buffer");
    const size_t size = offset + values.size() * sizeof(float);
    void* const memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, card_.get(),
                              static_cast<off_t>(place.offset));
    Must(memory == MAP_FAILED ? -1 : 0, "mapping a dumb buffer");
    std::copy(values.begin(), values.end(), static_cast<float*>(memory) + offset / sizeof(float));
    munmap(memory, size);
  }

  // As if a device were now writing the buffer, or reading it.
  void AttachFence(bool writes = true) {
    uint32_t request[4] = {handle_, writes ? 1U : 0U};  // Handle, flags, fence and padding.
    Must(drmCommandWriteRead(card_.get(), kAttach, request, sizeof request), "attaching a fence");
    fence_ = request[2];
  }
  UniqueFd AttachSyncFile() {
    AttachFence();
    dma_buf_export_sync_file request = {.flags = DMA_BUF_SYNC_READ};
    Must(ioctl(Export().get(), DMA_BUF_IOCTL_EXPORT_SYNC_FILE, &request), "exporting a fence");
    return UniqueFd(request.fd);
  }
  void Signal() const {
    uint32_t request[2] = {fence_};
    Must(drmCommandWrite(card_.get(), kSignal, request, sizeof request), "signalling a fence");
  }

 private:
  // The kernel's vgem_drm.h, which Debian does not install, has these commands.
  static constexpr int kAttach = 1;
  static constexpr int kSignal = 2;

  const UniqueFd card_{Must(open("/dev/dri/card0", O_RDWR | O_CLOEXEC), "opening vgem")};
  uint32_t handle_ = 0;
  uint32_t fence_ = 0;
};

}  // namespace nnmux::testing
