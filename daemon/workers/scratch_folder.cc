#include "daemon/workers/scratch_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <mutex>

namespace nnmux {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "nnmux-scratch-";
constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

template <typename Visit>
void ForEachIn(const fs::path& folder, Visit visit) {
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error))
    visit(at->path());
}

// Adds up files, each once however many names it has.
class Tally {
 public:
  // It opens up the folders that were made without permission to list or empty them.
  void AddFolder(const fs::path& folder, int depth = 0) {
    is_beyond_counting_ |= depth > ScratchFolder::kMostDepth;
    ForEachIn(folder, [&](const fs::path& path) {
      is_beyond_counting_ |= ++names_ > ScratchFolder::kMostFiles;
      if (is_beyond_counting_) return;
      struct stat file = {};
      if (lstat(path.c_str(), &file) != 0) {
        is_beyond_counting_ = errno == ENAMETOOLONG;
        return;
      }
      Add(file);
      if (!S_ISDIR(file.st_mode)) return;
      if ((file.st_mode & S_IRWXU) != S_IRWXU) chmod(path.c_str(), S_IRWXU);
      AddFolder(path, depth + 1);
    });
  }

  void AddDeleted(pid_t holder, dev_t device) {
    ForEachIn(Cat("/proc/", holder, "/fd"), [&](const fs::path& path) {
      struct stat file = {};
      if (stat(path.c_str(), &file) == 0 && file.st_dev == device && file.st_nlink == 0) Add(file);
    });
  }

  std::optional<uint64_t> bytes() const {
    if (is_beyond_counting_) return std::nullopt;
    uint64_t sum = 0;
    for (const auto& [inode, blocks] : blocks_) sum += blocks * S_BLKSIZE;
    return sum;
  }

 private:
  void Add(const struct stat& file) { blocks_[file.st_ino] = file.st_blocks; }

  std::map<ino_t, uint64_t> blocks_;
  int names_ = 0;
  bool is_beyond_counting_ = false;
};

void RemoveFolder(const fs::path& folder) {
  std::error_code error;
  fs::remove_all(folder, error);
  if (!error) return;
  Tally().AddFolder(folder);
  fs::remove_all(folder, error);
}

// Those in use are locked.
void RemoveAbandoned(const fs::path& temporary) {
  constexpr time_t kSecondsToLock = 60;
  ForEachIn(temporary, [](const fs::path& path) {
    if (!path.filename().string().starts_with(kPrefix)) return;
    const UniqueFd fd(open(path.c_str(), kFolderFlags));
    struct stat folder = {};
    if (fstat(fd.get(), &folder) == 0 && folder.st_uid == geteuid() &&
        time(nullptr) - folder.st_mtime > kSecondsToLock &&
        flock(fd.get(), LOCK_EX | LOCK_NB) == 0) {
      RemoveFolder(path);
    }
  });
}

}  // namespace

absl::Status ScratchFolder::Create() {
  std::error_code error;
  const fs::path temporary = fs::temp_directory_path(error);
  std::string path = fs::canonical(temporary, error) / Cat(kPrefix, "XXXXXX");
  if (error || mkdtemp(path.data()) == nullptr)
    return ErrnoStatus("making a scratch folder in $TMPDIR or /tmp");
  path_ = path;
  lock_.Reset(open(path.c_str(), kFolderFlags));
  if (!lock_.valid() || flock(lock_.get(), LOCK_SH) != 0) return ErrnoStatus(Quoted(path));
  static std::once_flag swept;
  std::call_once(swept, RemoveAbandoned, temporary);
  return absl::OkStatus();
}

void ScratchFolder::Remove() {
  // Unlike emptying a folder, this needs no fd, and the lack of one may be why it goes.
  if (!path_.empty() && rmdir(path_.c_str()) != 0) RemoveFolder(path_);
  path_.clear();
  lock_.Reset();
}

std::optional<uint64_t> ScratchFolder::Bytes(std::span<const pid_t> holders) const {
  Tally tally;
  tally.AddFolder(path_);
  if (struct stat folder = {}; fstat(lock_.get(), &folder) == 0) {
    for (const pid_t holder : holders) tally.AddDeleted(holder, folder.st_dev);
  }
  return tally.bytes();
}

}  // namespace nnmux
