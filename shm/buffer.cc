#include "shm/buffer.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "shm/dma_buf.h"
#include "shm/memfd.h"

namespace nnmux {
namespace {

// The two file systems number their inodes apart.
constexpr uint64_t kDmaBufBit = uint64_t{1} << 63;

class MappedBuffer final : public Buffer {
 public:
  MappedBuffer(UniqueFd fd, Mapping mapping, uint64_t identity, bool writable)
      : fd_(std::move(fd)),
        mapping_(std::move(mapping)),
        identity_(identity),
        writable_(writable) {}

  std::span<std::byte> bytes() const override { return mapping_.bytes(); }
  int fd() const override { return fd_.get(); }
  uint64_t identity() const override { return identity_; }
  bool is_dma_buf() const override { return (identity_ & kDmaBufBit) != 0; }
  bool writable() const override { return writable_; }

 private:
  UniqueFd fd_;
  Mapping mapping_;
  uint64_t identity_;
  bool writable_;
};

using Admit = std::function<absl::Status(size_t)>;

absl::StatusOr<std::unique_ptr<Buffer>> ImportMemfd(UniqueFd fd, bool writable,
                                                    const Admit& admit) {
  NNMUX_ASSIGN_OR_RETURN(const MemfdInfo info, InspectMemfd(fd.get()));
  if (info.size == 0) return Invalid("the memfd is empty; expected at least 1 byte");
  if ((info.seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) != 0) writable = false;
  if (admit) NNMUX_RETURN_IF_ERROR(admit(info.size));
  NNMUX_ASSIGN_OR_RETURN(Mapping mapping, Mapping::Create(fd.get(), info.size,
                                                          writable ? Mapping::Access::kShare
                                                                   : Mapping::Access::kRead));
  return std::make_unique<MappedBuffer>(std::move(fd), std::move(mapping), info.inode & ~kDmaBufBit,
                                        writable);
}

absl::StatusOr<std::unique_ptr<Buffer>> ImportDmaBuf(UniqueFd fd, bool writable,
                                                     const Admit& admit) {
  const off_t end = lseek(fd.get(), 0, SEEK_END);
  struct stat file = {};
  if (end < 0 || fstat(fd.get(), &file) != 0) return ErrnoStatus("the dma-buf");
  if (end == 0) return Invalid("the dma-buf is empty; expected at least 1 byte");
  const auto size = static_cast<size_t>(end);
  if (admit) NNMUX_RETURN_IF_ERROR(admit(size));
  // An exporter may refuse writers even though the fd is open for them.
  absl::StatusOr<Mapping> mapping;
  if (writable) mapping = Mapping::Create(fd.get(), size, Mapping::Access::kShare);
  writable = mapping.ok();
  if (!writable) mapping = Mapping::Create(fd.get(), size, Mapping::Access::kShareReadOnly);
  if (absl::IsResourceExhausted(mapping.status())) return mapping.status();
  if (!mapping.ok()) {
    return Unsupported("the dma-buf's exporter does not let a CPU map it: ",
                       mapping.status().message());
  }
  return std::make_unique<MappedBuffer>(std::move(fd), *std::move(mapping),
                                        file.st_ino | kDmaBufBit, writable);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Buffer>> CreateBuffer(size_t size, const char* name) {
  // An empty tensor still needs a buffer to lie in.
  NNMUX_ASSIGN_OR_RETURN(UniqueFd fd, CreateSizedMemfd(name, std::max<size_t>(size, 1)));
  return ImportBuffer(std::move(fd));
}

absl::StatusOr<std::unique_ptr<Buffer>> ImportBuffer(
    UniqueFd fd, const std::function<absl::Status(size_t)>& admit) {
  const bool is_memfd = fcntl(fd.get(), F_GET_SEALS) >= 0;
  if (!is_memfd && !IsDmaBuf(fd.get())) {
    return Invalid(
        "the fd is not a memfd or a dma-buf; expected a dma-buf, or a memfd sealed with "
        "F_SEAL_SHRINK");
  }
  const int mode = fcntl(fd.get(), F_GETFL) & O_ACCMODE;
  if (mode != O_RDWR && mode != O_RDONLY) return Invalid("the fd is not open for reading");
  return (is_memfd ? ImportMemfd : ImportDmaBuf)(std::move(fd), mode == O_RDWR, admit);
}

}  // namespace nnmux
