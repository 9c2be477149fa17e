#include "client/cli/data/files.h"

#include "base/files.h"

namespace nnmux::cli {

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  absl::StatusOr<std::string> contents = nnmux::ReadFile(path, kLargestWholeFile);
  if (contents.ok()) return contents;
  if (absl::IsOutOfRange(contents.status())) {
    return OverLimit(Quoted(path), " is over the limit of ", kLargestWholeFile >> 30, " GiB");
  }
  return WithContext(contents.status(), Cat("cannot read ", Quoted(path)));
}

absl::Status WriteFile(const std::string& path, std::string_view contents) {
  return WithContext(nnmux::WriteFile(path, contents), Cat("cannot write ", Quoted(path)));
}

}  // namespace nnmux::cli
