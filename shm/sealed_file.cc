#include "shm/sealed_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <vector>

namespace nnmux {
namespace {

namespace fs = std::filesystem;

constexpr int kFrozen = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
// Without O_NONBLOCK, opening a FIFO would wait for a writer.
constexpr int kReadFlags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;

absl::Status CheckSize(size_t size) {
  if (size <= SealedFile::kMaxBytes) return absl::OkStatus();
  return OverLimit("the file has ", size, " bytes; the limit is ", SealedFile::kMaxBytes);
}

absl::StatusOr<SealedFile> CopyContents(int fd) {
  struct stat file = {};
  if (fstat(fd, &file) != 0) return ErrnoStatus("reading");
  if (!S_ISREG(file.st_mode)) return Invalid("not a regular file");
  NNMUX_RETURN_IF_ERROR(CheckSize(file.st_size));
  NNMUX_ASSIGN_OR_RETURN(SealedFileWriter writer, SealedFileWriter::Create());
  std::vector<std::byte> block(size_t{64} << 10);
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(fd, block.data(), block.size()))) {
    if (count < 0) return ErrnoStatus("reading");
    NNMUX_RETURN_IF_ERROR(writer.Append(std::span(block).first(count)));
  }
  return std::move(writer).Finish();
}

absl::StatusOr<SealedFile> CopyNamed(int fd, const std::string& name) {
  absl::StatusOr<SealedFile> copy = CopyContents(fd);
  if (!copy.ok()) return WithContext(copy.status(), Quoted(name));
  return copy;
}

bool Climbs(const fs::path& relative) { return relative.empty() || *relative.begin() == ".."; }

}  // namespace

absl::StatusOr<SealedFile> SealedFile::Adopt(UniqueFd fd) {
  NNMUX_ASSIGN_OR_RETURN(const MemfdInfo info, InspectMemfd(fd.get()));
  if ((info.seals & kFrozen) != kFrozen) {
    return Invalid(
        "a model's memfd must be sealed with F_SEAL_SHRINK, F_SEAL_GROW and "
        "F_SEAL_WRITE");
  }
  const int mode = fcntl(fd.get(), F_GETFL) & O_ACCMODE;
  if (mode != O_RDWR && mode != O_RDONLY) return Invalid("the fd is not open for reading");
  NNMUX_RETURN_IF_ERROR(CheckSize(info.size));
  return SealedFile(std::move(fd), info.size);
}

absl::StatusOr<SealedFile> SealedFile::CopyBytes(std::span<const std::byte> bytes) {
  NNMUX_ASSIGN_OR_RETURN(SealedFileWriter writer, SealedFileWriter::Create());
  NNMUX_RETURN_IF_ERROR(writer.Append(bytes));
  return std::move(writer).Finish();
}

absl::StatusOr<SealedFile> SealedFile::CopyFile(const std::string& path) {
  const UniqueFd fd(open(path.c_str(), kReadFlags));
  if (!fd.valid()) return ErrnoStatus(Quoted(path));
  return CopyNamed(fd.get(), path);
}

absl::StatusOr<SealedFile> SealedFile::CopyExternalFile(const std::string& model_path,
                                                        const std::string& location) {
  const absl::Status outside =
      Invalid(Quoted(location), " is not inside the model's folder; ",
              "put the file itself in or below that folder, and name it by a relative path");
  const fs::path stated(location);
  if (location.find('\0') != std::string::npos || stated.is_absolute() ||
      Climbs(stated.lexically_normal())) {
    return outside;
  }
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model_path, error).parent_path(), error);
  const fs::path target = error ? fs::path() : fs::canonical(folder / stated, error);
  if (error == std::errc::no_such_file_or_directory) {
    return absl::NotFoundError(
        Cat(Quoted(location), " is missing; it must be copied along with the model"));
  }
  if (error) return absl::ErrnoToStatus(error.value(), Quoted(location));
  const fs::path relative = target.lexically_relative(folder);
  if (Climbs(relative)) return outside;

  // `relative` had no links in it just now. Following none keeps one made since from leading out.
  UniqueFd at(open(folder.c_str(), O_PATH | O_CLOEXEC));
  for (const fs::path& part : relative.parent_path()) {
    at.Reset(openat(at.get(), part.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!at.valid()) return ErrnoStatus(Quoted(location));
  }
  const UniqueFd fd(openat(at.get(), relative.filename().c_str(), kReadFlags | O_NOFOLLOW));
  if (!fd.valid()) return ErrnoStatus(Quoted(location));
  return CopyNamed(fd.get(), location);
}

absl::StatusOr<Mapping> SealedFile::Map() const {
  return Mapping::Create(fd_.get(), size_, Mapping::Access::kRead);
}

absl::StatusOr<SealedFileWriter> SealedFileWriter::Create() {
  NNMUX_ASSIGN_OR_RETURN(UniqueFd fd, CreateMemfd("nnmux-model"));
  return SealedFileWriter(std::move(fd));
}

absl::Status SealedFileWriter::Append(std::span<const std::byte> bytes) {
  NNMUX_RETURN_IF_ERROR(CheckSize(bytes.size()));
  size_ += bytes.size();
  NNMUX_RETURN_IF_ERROR(CheckSize(size_));
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd_.get(), bytes.data(), bytes.size()));
    if (count < 0) return ErrnoStatus("copying the model");
    bytes = bytes.subspan(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<SealedFile> SealedFileWriter::Finish() && {
  if (fcntl(fd_.get(), F_ADD_SEALS, kFrozen | F_SEAL_SEAL) != 0) {
    return ErrnoStatus("sealing the model");
  }
  return SealedFile::Adopt(std::move(fd_));
}

}  // namespace nnmux
