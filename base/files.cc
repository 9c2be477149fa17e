#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/unique_fd.h"

namespace nnmux {
namespace {

namespace fs = std::filesystem;

absl::Status Cause(int error) {
  return {absl::ErrnoToStatusCode(error), std::generic_category().message(error)};
}

}  // namespace

absl::StatusOr<std::string> ReadToEnd(int fd, size_t most_bytes) {
  const auto too_large = [&] {
    return absl::OutOfRangeError(Cat("it is over the limit of ", most_bytes, " bytes"));
  };
  // A pipe, or a file in /proc, has no size.
  struct stat file = {};
  const size_t size = fstat(fd, &file) == 0 && S_ISREG(file.st_mode) ? file.st_size : 0;
  if (size > most_bytes) return too_large();
  std::string contents;
  contents.reserve(size);
  char block[16 << 10];
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(fd, block, sizeof block))) {
    if (count < 0) return Cause(errno);
    if (static_cast<size_t>(count) > most_bytes - contents.size()) return too_large();
    contents.append(block, count);
  }
  return contents;
}

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t most_bytes) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return Cause(errno);
  return ReadToEnd(file.get(), most_bytes);
}

absl::Status WriteFile(const std::string& path, std::string_view contents) {
  UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file.valid()) return Cause(errno);
  while (!contents.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(file.get(), contents.data(), contents.size()));
    if (count < 0) return Cause(errno);
    contents.remove_prefix(count);
  }
  // A network file system may report a full disk only now.
  return close(file.Release()) == 0 ? absl::OkStatus() : Cause(errno);
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

absl::StatusOr<std::vector<fs::path>> ListFolder(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) paths.push_back(entry->path());
  }
  if (error) return Cause(error.value());
  std::sort(paths.begin(), paths.end());
  return paths;
}

FileStamp StampOf(const fs::path& path) {
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0) return {};
  return {static_cast<int64_t>(file.st_dev),
          static_cast<int64_t>(file.st_ino),
          file.st_size,
          file.st_mtim.tv_sec,
          file.st_mtim.tv_nsec,
          file.st_ctim.tv_sec,
          file.st_ctim.tv_nsec};
}

}  // namespace nnmux
