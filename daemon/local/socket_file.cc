#include "daemon/local/socket_file.h"

#include <fcntl.h>
#include <sys/file.h>

#include <atomic>
#include <filesystem>
#include <random>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "shm/unix_socket.h"

namespace nnmux {
namespace {

using namespace std::chrono_literals;

// Keeps two daemons that start together from both replacing one stale socket. Anyone may lock a
// shared folder, so after a second it goes on without.
UniqueFd LockFolder(const std::filesystem::path& folder) {
  UniqueFd fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (int tries = 0; tries < 100; ++tries) {
    if (flock(fd.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) break;
    std::this_thread::sleep_for(10ms);
  }
  return fd;
}

absl::Status RemoveIfStale(const std::string& path) {
  struct stat file = {};
  if (lstat(path.c_str(), &file) != 0) {
    return errno == ENOENT ? absl::OkStatus() : ErrnoStatus("looking at the path");
  }
  if (!S_ISSOCK(file.st_mode)) return absl::AlreadyExistsError("it exists and is not a socket");
  const absl::Status probe = ConnectUnix(path, 1s).status();
  if (probe.ok()) return absl::AlreadyExistsError("another daemon is already listening there");
  if (!absl::IsNotFound(probe)) return WithContext(probe, "it may be in use");
  if (unlink(path.c_str()) != 0) return ErrnoStatus("removing the stale socket");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<SocketFile>> SocketFile::Create(const std::string& path,
                                                               const SocketAccess& access) {
  std::filesystem::path folder = std::filesystem::path(path).parent_path();
  if (folder.empty()) folder = ".";
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), "creating its folder");

  const UniqueFd lock = LockFolder(folder);
  NNMUX_RETURN_IF_ERROR(RemoveIfStale(path));
  // Tenants are told apart by this name, so it must be unlike every other socket's.
  static std::atomic<uint32_t> count = 0;
  const std::string draft =
      folder / Cat(".nnmuxd-", absl::Hex(std::random_device()()), "-", count++);
  const mode_t callers_mask = umask(0077);
  absl::StatusOr<UniqueFd> fd = ListenUnix(draft);
  umask(callers_mask);
  NNMUX_RETURN_IF_ERROR(fd.status());
  const absl::Cleanup remove_draft = [&] { unlink(draft.c_str()); };
  struct stat file = {};
  if (lstat(draft.c_str(), &file) != 0) return ErrnoStatus("looking at the new socket");
  std::unique_ptr<SocketFile> socket(new SocketFile(path, *std::move(fd), file));
  NNMUX_RETURN_IF_ERROR(socket->SetAccessAt(draft, access));
  // Unlike rename(), link() replaces nothing.
  if (link(draft.c_str(), path.c_str()) != 0) return ErrnoStatus("naming the socket");
  return socket;
}

std::unique_ptr<SocketFile> SocketFile::Adopt(UniqueFd fd) {
  std::string path = BoundName(fd.get());
  return std::unique_ptr<SocketFile>(new SocketFile(std::move(path), std::move(fd), {}));
}

// Whoever can write the folder could lead a plain chmod() to another file.
absl::Status SocketFile::SetAccessAt(const std::string& name, const SocketAccess& access) const {
  const UniqueFd fd(open(name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat file = {};
  if (fstat(fd.get(), &file) != 0 || !IsThis(file) || !S_ISSOCK(file.st_mode) ||
      file.st_uid != geteuid()) {
    return absl::FailedPreconditionError("its file has been removed or replaced");
  }
  const gid_t group = access.group.value_or(file_.st_gid);
  if (group != file.st_gid && fchownat(fd.get(), "", -1, group, AT_EMPTY_PATH) != 0) {
    return ErrnoStatus(Cat("giving it to group ", group));
  }
  if (chmod(Cat("/proc/self/fd/", fd.get()).c_str(), access.mode) != 0) {
    return ErrnoStatus("setting its mode through /proc");
  }
  return absl::OkStatus();
}

SocketFile::~SocketFile() {
  struct stat now = {};
  if (lstat(path_.c_str(), &now) == 0 && IsThis(now)) unlink(path_.c_str());
}

}  // namespace nnmux
