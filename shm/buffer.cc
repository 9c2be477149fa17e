#include "shm/buffer.h"

#include <fcntl.h>

#include <limits>

#include "shm/memfd.h"

namespace nnmux {
namespace {

class MemfdBuffer final : public Buffer {
 public:
  MemfdBuffer(UniqueFd fd, Mapping mapping, uint64_t inode)
      : fd_(std::move(fd)), mapping_(std::move(mapping)), inode_(inode) {}

  std::span<std::byte> bytes() const override { return mapping_.bytes(); }
  int fd() const override { return fd_.get(); }
  uint64_t identity() const override { return inode_; }

 private:
  UniqueFd fd_;
  Mapping mapping_;
  uint64_t inode_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Buffer>> CreateBuffer(size_t size, const char* name) {
  if (size > std::numeric_limits<off_t>::max()) {
    return OverLimit("a buffer of ", size, " bytes is larger than any file can be");
  }
  NNMUX_ASSIGN_OR_RETURN(UniqueFd fd, CreateMemfd(name));
  // An empty tensor still needs a buffer to lie in.
  if (ftruncate(fd.get(), static_cast<off_t>(std::max<size_t>(size, 1))) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return ErrnoStatus(Cat("creating a buffer of ", size, " bytes"));
  }
  return ImportBuffer(std::move(fd));
}

absl::StatusOr<std::unique_ptr<Buffer>> ImportBuffer(
    UniqueFd fd, const std::function<absl::Status(size_t)>& admit) {
  NNMUX_ASSIGN_OR_RETURN(const MemfdInfo info, InspectMemfd(fd.get()));
  if (info.size == 0) return Invalid("the memfd is empty; expected at least 1 byte");
  if ((fcntl(fd.get(), F_GETFL) & O_ACCMODE) != O_RDWR ||
      (info.seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) != 0) {
    return Invalid(
        "the memfd is not open for both reading and writing, or is sealed against "
        "writing; expected a writable one");
  }
  if (admit) NNMUX_RETURN_IF_ERROR(admit(info.size));
  NNMUX_ASSIGN_OR_RETURN(Mapping mapping,
                         Mapping::Create(fd.get(), info.size, Mapping::Access::kShare));
  return std::make_unique<MemfdBuffer>(std::move(fd), std::move(mapping), info.inode);
}

}  // namespace nnmux
