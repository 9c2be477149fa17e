#include "shm/fence.h"

#include <linux/dma-buf.h>
#include <linux/sync_file.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <cstdio>

namespace nnmux {

bool IsSyncFile(int fd) {
  // An ioctl would be no test: on another file it could mean anything, or never return. No file
  // that a peer can name has such a link, as theirs begin with a slash.
  constexpr std::string_view kLink = "anon_inode:sync_file";
  char path[32];
  char link[kLink.size() + 1];
  std::snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  const ssize_t size = readlink(path, link, sizeof link);
  return size > 0 && std::string_view(link, size) == kLink;
}

absl::StatusOr<bool> HasSignalled(int sync_file) {
  sync_file_info info = {};
  if (ioctl(sync_file, SYNC_IOC_FILE_INFO, &info) != 0) return ErrnoStatus("SYNC_IOC_FILE_INFO");
  if (info.status >= 0) return info.status != 0;
  return absl::FailedPreconditionError(
      absl::ErrnoToStatus(-info.status, "a fence signalled with an error").message());
}

int16_t ReadyEvent(CpuAccess access) { return access == CpuAccess::kRead ? POLLIN : POLLOUT; }

bool IsReady(int dma_buf, CpuAccess access) {
  pollfd entry = {.fd = dma_buf, .events = ReadyEvent(access)};
  return poll(&entry, 1, 0) == 1;
}

UniqueFd ExportImplicitFence(int dma_buf, CpuAccess access) {
  dma_buf_export_sync_file request = {.flags = static_cast<uint32_t>(access), .fd = -1};
  return UniqueFd(ioctl(dma_buf, DMA_BUF_IOCTL_EXPORT_SYNC_FILE, &request) == 0 ? request.fd : -1);
}

bool AttachImplicitFence(int dma_buf, int sync_file, CpuAccess access) {
  dma_buf_import_sync_file request = {.flags = static_cast<uint32_t>(access), .fd = sync_file};
  return ioctl(dma_buf, DMA_BUF_IOCTL_IMPORT_SYNC_FILE, &request) == 0;
}

}  // namespace nnmux
