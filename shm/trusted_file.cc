#include "shm/trusted_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <deque>
#include <filesystem>

namespace nnmux {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;  // As in Linux.

// In a sticky folder, such as /tmp, others can replace only what is theirs.
absl::Status Check(const std::string& path, const struct stat& file, uid_t friend_uid,
                   bool allow_sticky) {
  if (file.st_uid != 0 && file.st_uid != geteuid() && file.st_uid != friend_uid) {
    return absl::PermissionDeniedError(
        Cat(Quoted(path), " belongs to another user (uid ", file.st_uid,
            "), who can write it; give it to root or to uid ", geteuid(), " with chown -h"));
  }
  if (S_ISLNK(file.st_mode) || (file.st_mode & (S_IWGRP | S_IWOTH)) == 0 ||
      (allow_sticky && (file.st_mode & S_ISVTX) != 0)) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(
      Cat("other users can write ", Quoted(path), "; stop that with: chmod go-w"));
}

}  // namespace

absl::StatusOr<UniqueFd> OpenTrusted(const std::string& path, uid_t friend_uid) {
  UniqueFd fd;
  // The entry itself, and then what it links to.
  for (const int flags : {O_NOFOLLOW, 0}) {
    struct stat file = {};
    fd.Reset(open(path.c_str(), O_PATH | O_CLOEXEC | flags));
    if (!fd.valid() || fstat(fd.get(), &file) != 0) return ErrnoStatus(Quoted(path));
    NNMUX_RETURN_IF_ERROR(Check(path, file, friend_uid, /*allow_sticky=*/false));
    if (!S_ISLNK(file.st_mode)) break;
  }
  return fd;
}

absl::Status CheckOthersCannotWrite(const std::string& path) { return OpenTrusted(path).status(); }

absl::Status CheckOthersCannotReplace(const std::string& path) {
  // It takes each step that the kernel would, as a link may lead through further links.
  std::error_code error;
  const fs::path whole = fs::absolute(path, error);
  std::deque<fs::path> steps(whole.begin(), whole.end());
  fs::path at;
  for (int links = 0; !error && !steps.empty();) {
    const fs::path next = at / steps.front();
    steps.pop_front();
    struct stat file = {};
    if (lstat(next.c_str(), &file) != 0) return ErrnoStatus(Quoted(path));
    NNMUX_RETURN_IF_ERROR(Check(next, file, 0, /*allow_sticky=*/S_ISDIR(file.st_mode)));
    if (S_ISLNK(file.st_mode)) {
      if (++links > kMostLinks) return absl::ErrnoToStatus(ELOOP, Quoted(path));
      const fs::path target = fs::read_symlink(next, error);
      steps.insert(steps.begin(), target.begin(), target.end());
    } else {
      at = next;
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), Quoted(path));
  return CheckOthersCannotWrite(path);
}

}  // namespace nnmux
