#include "shm/dma_buf.h"

#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include <cerrno>

#include "base/unique_fd.h"

namespace nnmux {
namespace {

static_assert(static_cast<int>(CpuAccess::kRead) == DMA_BUF_SYNC_READ &&
              static_cast<int>(CpuAccess::kWrite) == DMA_BUF_SYNC_WRITE);

absl::StatusOr<bool> TrySync(int fd, CpuAccess access, uint64_t edge) {
  dma_buf_sync sync = {.flags = static_cast<uint64_t>(access) | edge};
  if (ioctl(fd, DMA_BUF_IOCTL_SYNC, &sync) == 0) return true;
  if (errno == EINTR || errno == EAGAIN) return false;
  return ErrnoStatus("DMA_BUF_IOCTL_SYNC");
}

absl::Status Sync(int fd, CpuAccess access, uint64_t edge) {
  while (true) {
    const absl::StatusOr<bool> done = TrySync(fd, access, edge);
    if (!done.ok() || *done) return done.status();
  }
}

}  // namespace

bool IsDmaBuf(int fd) {
  // fstatfs() would ask a FUSE server, which may never answer. So first comes a line of fdinfo that
  // no file on such a file system has. Only a client, with fds of its own, can be without /proc.
  const UniqueFd info(open(Cat("/proc/self/fdinfo/", fd).c_str(), O_RDONLY | O_CLOEXEC));
  if (info.valid()) {
    char text[512];
    const ssize_t size = read(info.get(), text, sizeof text);
    if (size <= 0 || std::string_view(text, size).find("\nexp_name:") == std::string_view::npos) {
      return false;
    }
  } else if (errno != ENOENT) {
    return false;
  }
  struct statfs file_system = {};
  return fstatfs(fd, &file_system) == 0 && file_system.f_type == DMA_BUF_MAGIC;
}

absl::Status BeginCpuAccess(int fd, CpuAccess access) {
  return Sync(fd, access, DMA_BUF_SYNC_START);
}

absl::Status EndCpuAccess(int fd, CpuAccess access) { return Sync(fd, access, DMA_BUF_SYNC_END); }

absl::StatusOr<bool> TryBeginCpuAccess(int fd, CpuAccess access) {
  return TrySync(fd, access, DMA_BUF_SYNC_START);
}

absl::StatusOr<bool> TryEndCpuAccess(int fd, CpuAccess access) {
  return TrySync(fd, access, DMA_BUF_SYNC_END);
}

}  // namespace nnmux
