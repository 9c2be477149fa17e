// For kernels without Landlock: a new root that holds only the files on the list.
#include <fcntl.h>
#include <mntent.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include <filesystem>

#include "backends/worker/program/sandbox.h"

namespace nnmux::worker {
namespace {

namespace fs = std::filesystem;

absl::Status EnterNamespace() {
  if (unshare(CLONE_NEWNS) == 0) return absl::OkStatus();
  const uid_t user = geteuid();
  const gid_t group = getegid();
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) {
    return Unsupported(ErrnoStatus("a mount namespace is not available").message());
  }
  NNMUX_RETURN_IF_ERROR(WriteSetting("/proc/self/setgroups", "deny"));
  NNMUX_RETURN_IF_ERROR(WriteSetting("/proc/self/uid_map", Cat(user, " ", user, " 1")));
  return WriteSetting("/proc/self/gid_map", Cat(group, " ", group, " 1"));
}

// Links stay links, as libraries find their data through paths such as /lib/ARCH/../../share.
// Returns where the path leads.
std::string CopyLinks(const fs::path& path, const std::string& root) {
  fs::path at;
  std::error_code ignored;
  for (const fs::path& part : path) {
    const fs::path named = at / part;
    const fs::path real = fs::canonical(named, ignored);
    if (fs::is_symlink(named, ignored)) {
      fs::create_directories(root + at.string(), ignored);
      fs::create_symlink(real, root + named.string(), ignored);
    }
    at = real;
  }
  return at;
}

absl::Status Bind(const std::string& listed, const std::string& root) {
  const std::string path = CopyLinks(listed, root);
  const fs::path target = root + path;
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  fs::create_directories(is_folder ? target : target.parent_path(), error);
  if (!fs::exists(target, error)) close(open(target.c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
  if (mount(path.c_str(), target.c_str(), nullptr, MS_BIND | MS_REC, nullptr) != 0) {
    return ErrnoStatus(Cat("mounting ", Quoted(path)));
  }
  return absl::OkStatus();
}

// One by one, since old kernels cannot do it for a tree.
absl::Status MakeMountsReadOnly(const std::string& root) {
  std::vector<std::string> folders;
  FILE* const table = setmntent("/proc/self/mounts", "re");
  if (table == nullptr) return ErrnoStatus("/proc/self/mounts");
  while (const mntent* entry = getmntent(table)) folders.emplace_back(entry->mnt_dir);
  endmntent(table);
  for (const std::string& folder : folders) {
    struct statvfs now = {};
    if (!folder.starts_with(root + "/") || statvfs(folder.c_str(), &now) != 0) continue;
    // A user namespace may not clear these. Both calls number them alike.
    const uint64_t kept = now.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC);
    // EINVAL is for a mount that a later one has covered.
    if (mount(nullptr, folder.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, nullptr) !=
            0 &&
        errno != EINVAL) {
      return ErrnoStatus(Cat("making ", Quoted(folder), " read-only"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RestrictWithMountNamespace(const VisibleFiles& files) {
  NNMUX_RETURN_IF_ERROR(EnterNamespace());
  const std::string& root = files.scratch;
  // The new root covers the scratch folder, which has the plugins and which the daemon measures.
  const UniqueFd scratch(open(files.scratch.c_str(), O_PATH | O_CLOEXEC));
  if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      mount("tmpfs", root.c_str(), "tmpfs", MS_NOSUID | MS_NODEV,
            "mode=700,size=16m,nr_inodes=16k") != 0) {
    return ErrnoStatus("mounting the worker's root");
  }
  std::error_code error;
  fs::create_directories(root + files.scratch, error);
  for (const std::string& path : files.readable) NNMUX_RETURN_IF_ERROR(Bind(path, root));
  NNMUX_RETURN_IF_ERROR(MakeMountsReadOnly(root));
  for (const std::string& path : files.writable) NNMUX_RETURN_IF_ERROR(Bind(path, root));
  if (mount(Cat("/proc/self/fd/", scratch.get()).c_str(), (root + files.scratch).c_str(), nullptr,
            MS_BIND, nullptr) != 0) {
    return ErrnoStatus("mounting the scratch folder");
  }
  fs::create_symlink(Cat(getpid()), root + "/proc/self", error);
  if (chdir(root.c_str()) != 0 || syscall(SYS_pivot_root, ".", ".") != 0 ||
      umount2(".", MNT_DETACH) != 0) {
    return ErrnoStatus("changing the worker's root");
  }
  return absl::OkStatus();
}

}  // namespace nnmux::worker
