#include "shm/memfd.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <limits>

namespace nnmux {

absl::StatusOr<Mapping> Mapping::Create(int fd, size_t size, Access access) {
  if (size == 0) return Mapping(nullptr, 0);
  void* memory = mmap(nullptr, size, access == Access::kShare ? PROT_READ | PROT_WRITE : PROT_READ,
                      access == Access::kRead ? MAP_PRIVATE : MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) return ErrnoStatus(Cat("mapping ", size, " bytes"));
  return Mapping(static_cast<std::byte*>(memory), size);
}

void Mapping::Unmapper::operator()(std::byte* memory) const { munmap(memory, size); }

absl::StatusOr<UniqueFd> CreateMemfd(const char* name) {
  UniqueFd fd(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd.valid()) return ErrnoStatus("creating a memfd");
  return fd;
}

absl::StatusOr<UniqueFd> CreateSizedMemfd(const char* name, size_t size) {
  if (size > std::numeric_limits<off_t>::max()) {
    return OverLimit("a buffer of ", size, " bytes is larger than any file can be");
  }
  NNMUX_ASSIGN_OR_RETURN(UniqueFd fd, CreateMemfd(name));
  if (ftruncate(fd.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return ErrnoStatus(Cat("creating a buffer of ", size, " bytes"));
  }
  return fd;
}

absl::StatusOr<MemfdInfo> InspectMemfd(int fd) {
  // Seals come first: only after them does the size stay true.
  const int seals = fcntl(fd, F_GET_SEALS);
  if (seals < 0) return Invalid("the fd is not a memfd; expected one sealed with F_SEAL_SHRINK");
  if ((seals & F_SEAL_SHRINK) == 0) {
    return Invalid("the fd is not sealed; expected a memfd sealed with F_SEAL_SHRINK");
  }
  struct statfs file_system = {};
  struct stat file = {};
  if (fstatfs(fd, &file_system) != 0 || fstat(fd, &file) != 0) return ErrnoStatus("the fd");
  // A hole punched in huge pages raises SIGBUS if none is free to fill it.
  if (file_system.f_type != TMPFS_MAGIC) {
    return Invalid("the fd is a MFD_HUGETLB memfd; expected an ordinary one");
  }
  return MemfdInfo{.size = static_cast<size_t>(file.st_size), .seals = seals, .inode = file.st_ino};
}

}  // namespace nnmux
