#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backends/worker/program/sandbox.h"

namespace nnmux::worker {
namespace {

// Debian 12's header ends at version 2.
constexpr uint64_t kTruncate = uint64_t{1} << 14;

constexpr uint64_t kRead =
    LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t kWrite = kRead | LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate |
                            LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_DIR |
                            LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |
                            LANDLOCK_ACCESS_FS_REFER;
// The kernel refuses the other rights on anything but a folder.
constexpr uint64_t kOfFiles = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE |
                              LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate;

// Later versions add ioctl, which a device that can be opened needs anyway, and sockets and
// signals, which seccomp covers on every kernel.
uint64_t RightsOfVersion(int64_t version) {
  const uint64_t last = version >= 3   ? kTruncate
                        : version == 2 ? LANDLOCK_ACCESS_FS_REFER
                                       : LANDLOCK_ACCESS_FS_MAKE_SYM;
  return 2 * last - 1;
}

absl::Status Allow(int rules, const std::string& path, uint64_t rights) {
  UniqueFd fd(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat file = {};
  if (!fd.valid() || fstat(fd.get(), &file) != 0) return ErrnoStatus(Quoted(path));
  const landlock_path_beneath_attr rule = {S_ISDIR(file.st_mode) ? rights : rights & kOfFiles,
                                           fd.get()};
  if (syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0) {
    return ErrnoStatus(Cat("allowing ", Quoted(path)));
  }
  // A rule is tied to an inode, and /proc makes a new one for a name that nothing holds.
  if (path.starts_with("/proc/")) std::ignore = fd.Release();
  return absl::OkStatus();
}

}  // namespace

absl::Status RestrictWithLandlock(const VisibleFiles& files) {
  const int64_t version =
      syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  if (version < 1) return Unsupported(ErrnoStatus("Landlock is not available").message());
  const uint64_t known = RightsOfVersion(version);
  const landlock_ruleset_attr handled = {.handled_access_fs = known};
  const UniqueFd rules(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0)));
  if (!rules.valid()) return ErrnoStatus("creating Landlock's rules");
  for (const std::string& path : files.readable)
    NNMUX_RETURN_IF_ERROR(Allow(rules.get(), path, kRead));
  for (const std::string& path : files.writable)
    NNMUX_RETURN_IF_ERROR(Allow(rules.get(), path, kWrite & known));
  NNMUX_RETURN_IF_ERROR(Allow(rules.get(), files.scratch, kWrite & known));
  if (syscall(SYS_landlock_restrict_self, rules.get(), 0) != 0) {
    return ErrnoStatus("enforcing Landlock's rules");
  }
  return absl::OkStatus();
}

}  // namespace nnmux::worker
