#include "client/cli/data/files.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/shape.h"
#include "base/unique_fd.h"

namespace nnmux::cli {

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return ErrnoStatus(Cat("cannot open ", Quoted(path)));
  std::string contents;
  char chunk[1 << 16];
  while (const ssize_t length = read(file.get(), chunk, sizeof chunk)) {
    if (length < 0) return ErrnoStatus(Cat("cannot read ", Quoted(path)));
    if (contents.size() > kMaxTensorBytes) {
      return OverLimit(Quoted(path), " is over the limit of ", kMaxTensorBytes >> 30, " GiB");
    }
    contents.append(chunk, length);
  }
  return contents;
}

absl::Status WriteFile(const std::string& path, std::string_view contents) {
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file.valid()) return ErrnoStatus(Cat("cannot create ", Quoted(path)));
  while (!contents.empty()) {
    const ssize_t length = write(file.get(), contents.data(), contents.size());
    if (length < 0) return ErrnoStatus(Cat("cannot write ", Quoted(path)));
    contents.remove_prefix(length);
  }
  return absl::OkStatus();
}

}  // namespace nnmux::cli
