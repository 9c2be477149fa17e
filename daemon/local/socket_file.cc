#include "daemon/local/socket_file.h"

#include <fcntl.h>
#include <sys/file.h>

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

absl::StatusOr<std::unique_ptr<SocketFile>> SocketFile::Create(const std::string& path) {
  std::filesystem::path folder = std::filesystem::path(path).parent_path();
  if (folder.empty()) folder = ".";
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), "creating its folder");

  const UniqueFd lock = LockFolder(folder);
  NNMUX_RETURN_IF_ERROR(RemoveIfStale(path));
  const std::string draft = folder / Cat(".nnmuxd-", absl::Hex(std::random_device()()));
  // A later chmod() could be led to another file by whoever can write the folder.
  const mode_t callers_mask = umask(0111);
  absl::StatusOr<UniqueFd> fd = ListenUnix(draft);
  umask(callers_mask);
  NNMUX_RETURN_IF_ERROR(fd.status());
  const absl::Cleanup remove_draft = [&] { unlink(draft.c_str()); };
  struct stat file = {};
  // Unlike rename(), link() replaces nothing.
  if (lstat(draft.c_str(), &file) != 0 || link(draft.c_str(), path.c_str()) != 0) {
    return ErrnoStatus("naming the socket");
  }
  return std::unique_ptr<SocketFile>(new SocketFile(path, *std::move(fd), file));
}

SocketFile::~SocketFile() {
  struct stat now = {};
  if (lstat(path_.c_str(), &now) == 0 && now.st_dev == file_.st_dev && now.st_ino == file_.st_ino) {
    unlink(path_.c_str());
  }
}

}  // namespace nnmux
