#include "daemon/local/admin_socket.h"

#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>

#include "shm/addresses.h"

namespace nnmux {
namespace {

namespace fs = std::filesystem;

constexpr SocketAccess kOwnerOnly = {.mode = 0600};

// In a user's private folder, each daemon holds a lock on NAME.lock for as long as it has
// NAME.sock. The kernel drops the lock of one that is killed, which shows what may be removed.
class Claim {
 public:
  static absl::StatusOr<std::unique_ptr<Claim>> Take(fs::path socket) {
    const fs::path lock = fs::path(socket).replace_extension(".lock");
    while (true) {
      UniqueFd fd(open(lock.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600));
      if (!fd.valid()) return ErrnoStatus(Quoted(lock.string()));
      if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0) {
        return absl::AlreadyExistsError("another daemon is already listening there");
      }
      // Its last holder may have removed the file meanwhile.
      if (struct stat file = {}; fstat(fd.get(), &file) != 0 || file.st_nlink > 0) {
        return std::unique_ptr<Claim>(new Claim(std::move(socket), std::move(fd)));
      }
    }
  }

  ~Claim() {
    unlink(socket_.c_str());
    unlink(socket_.replace_extension(".lock").c_str());
  }

 private:
  Claim(fs::path socket, UniqueFd lock) : socket_(std::move(socket)), lock_(std::move(lock)) {}

  fs::path socket_;
  const UniqueFd lock_;
};

absl::StatusOr<std::unique_ptr<Claim>> SweepAndClaim(const fs::path& socket) {
  // Keeps a starting daemon from finding its name claimed by another one's sweep.
  const UniqueFd folder(open(socket.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  TEMP_FAILURE_RETRY(flock(folder.get(), LOCK_EX));
  std::error_code error;
  for (fs::directory_iterator file(socket.parent_path(), error), end; file != end;
       file.increment(error)) {
    fs::path path = file->path();
    if (path.extension() == ".lock") Claim::Take(path.replace_extension(".sock")).IgnoreError();
  }
  return Claim::Take(socket);
}

absl::StatusOr<std::shared_ptr<SocketFile>> CreatePrivately(const fs::path& path) {
  const std::string folder = path.parent_path();
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) return ErrnoStatus(Quoted(folder));
  if (!IsPrivateFolder(folder, geteuid())) {
    return absl::PermissionDeniedError(Cat(Quoted(folder), " is not a folder of this user alone"));
  }
  struct Claimed {
    std::unique_ptr<Claim> claim;
    std::unique_ptr<SocketFile> socket;
  };
  const auto claimed = std::make_shared<Claimed>();
  NNMUX_ASSIGN_OR_RETURN(claimed->claim, SweepAndClaim(path));
  NNMUX_ASSIGN_OR_RETURN(claimed->socket, SocketFile::Create(path, kOwnerOnly));
  return std::shared_ptr<SocketFile>(claimed, claimed->socket.get());
}

}  // namespace

absl::StatusOr<std::shared_ptr<SocketFile>> CreateAdminSocket(const Config& config) {
  if (!config.admin_socket.empty()) return SocketFile::Create(config.admin_socket, kOwnerOnly);
  if (IsSystemSocket(config.socket)) return SocketFile::Create(kSystemAdminSocket, kOwnerOnly);
  absl::StatusOr<std::shared_ptr<SocketFile>> socket =
      absl::NotFoundError("every usual place for it is inside the clients' folder");
  for (const std::string& path : PrivateAdminSockets(config.socket, geteuid())) {
    socket = CreatePrivately(path);
    if (socket.ok() || absl::IsAlreadyExists(socket.status())) break;
  }
  return socket;
}

}  // namespace nnmux
