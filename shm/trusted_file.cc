#include "shm/trusted_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

namespace nnmux {
namespace {

namespace fs = std::filesystem;

// In a sticky folder, such as /tmp, others can replace only what is theirs.
absl::Status Check(const std::string& path, uid_t friend_uid, bool allow_sticky) {
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0) return ErrnoStatus(Quoted(path));
  if (file.st_uid != 0 && file.st_uid != geteuid() && file.st_uid != friend_uid) {
    return absl::PermissionDeniedError(
        Cat(Quoted(path), " belongs to another user (uid ", file.st_uid,
            "), who can write it; give it to root or to uid ", geteuid(), " with chown"));
  }
  if ((file.st_mode & (S_IWGRP | S_IWOTH)) == 0 || (allow_sticky && (file.st_mode & S_ISVTX) != 0))
    return absl::OkStatus();
  return absl::PermissionDeniedError(
      Cat("other users can write ", Quoted(path), "; stop that with: chmod go-w"));
}

}  // namespace

absl::Status CheckOthersCannotWrite(const std::string& path, uid_t friend_uid) {
  return Check(path, friend_uid, /*allow_sticky=*/false);
}

absl::Status CheckOthersCannotReplace(const std::string& path) {
  NNMUX_RETURN_IF_ERROR(CheckOthersCannotWrite(path));
  std::error_code error;
  // Both the way to a link and the way to its target count.
  for (fs::path at : {fs::absolute(path, error), fs::canonical(path, error)}) {
    if (error) return absl::ErrnoToStatus(error.value(), Quoted(path));
    while (at.has_relative_path()) {
      at = at.parent_path();
      NNMUX_RETURN_IF_ERROR(Check(at, 0, /*allow_sticky=*/true));
    }
  }
  return absl::OkStatus();
}

}  // namespace nnmux
