#include "daemon/workers/disk_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <vector>

#include "base/checked.h"
#include "base/unique_fd.h"
#include "daemon/workers/digest.h"

namespace nnmux {
namespace {

namespace fs = std::filesystem;

constexpr int kReading = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

// Counting whole blocks also bounds the number of files.
uint64_t DiskBytes(uint64_t size) { return RoundUp(static_cast<int64_t>(size) + 1, 4096); }

// The folder may have been chosen badly, and then holds others' files. The name of an entry that
// was never finished goes on with a suffix.
bool IsEntry(const std::string& name) {
  constexpr std::string_view kUnfinished = ".part-";
  return name.size() >= kDigestLength &&
         name.find_first_not_of("0123456789abcdef") >= kDigestLength &&
         (name.size() == kDigestLength || name.substr(kDigestLength).starts_with(kUnfinished));
}

// Its writer holds a lock on it, so one that was killed has left this.
bool IsAbandoned(const fs::path& entry) {
  if (entry.filename().string().size() == kDigestLength) return false;
  const UniqueFd fd(open(entry.c_str(), kReading));
  return flock(fd.get(), LOCK_EX | LOCK_NB) == 0;
}

// The kernel's own time stamps are too coarse to order entries.
void MarkUsed(int fd) {
  timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
  clock_gettime(CLOCK_REALTIME, &times[1]);
  futimens(fd, times);
}

bool WriteWhole(int fd, std::string_view bytes) {
  return write(fd, bytes.data(), bytes.size()) == std::ssize(bytes);
}

}  // namespace

std::optional<std::string> DiskCache::Get(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string name = DigestOf({scope_, key});
  const UniqueFd fd(open((folder_ / name).c_str(), kReading));
  struct stat file = {};
  if (fstat(fd.get(), &file) != 0) return std::nullopt;
  const auto size = static_cast<uint64_t>(file.st_size);
  // An entry can be code, and anybody can work out a checksum.
  if (file.st_uid != geteuid() || size < kDigestLength || size > limit_) return std::nullopt;
  std::string bytes(size, '\0');
  if (read(fd.get(), bytes.data(), size) != file.st_size ||
      !bytes.starts_with(DigestOf({name, std::string_view(bytes).substr(kDigestLength)}))) {
    return std::nullopt;
  }
  MarkUsed(fd.get());
  bytes.erase(0, kDigestLength);
  return bytes;
}

void DiskCache::Put(std::string_view key, std::string_view entry) const {
  const uint64_t needed = DiskBytes(kDigestLength + entry.size());
  if (folder_.empty() || needed > limit_) return;
  std::error_code ignored;
  if (fs::create_directories(folder_, ignored)) {
    fs::permissions(folder_, fs::perms::owner_all, ignored);
  }
  Trim(limit_ - needed);
  const std::string name = DigestOf({scope_, key});
  std::string unfinished = folder_ / (name + ".part-XXXXXX");
  const UniqueFd fd(mkostemp(unfinished.data(), O_CLOEXEC));
  if (!fd.valid()) return;
  flock(fd.get(), LOCK_EX | LOCK_NB);
  // There is no fsync, which can take seconds on an SD card: the digest finds a torn entry.
  const bool written = WriteWhole(fd.get(), DigestOf({name, entry})) && WriteWhole(fd.get(), entry);
  MarkUsed(fd.get());
  if (!written || rename(unfinished.c_str(), (folder_ / name).c_str()) != 0)
    unlink(unfinished.c_str());
}

void DiskCache::Trim(uint64_t to) const {
  struct File {
    std::pair<int64_t, int64_t> used;
    uint64_t bytes;
    fs::path path;
  };
  std::vector<File> files;
  uint64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator at(folder_, error); !error && at != fs::directory_iterator();
       at.increment(error)) {
    struct stat file = {};
    if (!IsEntry(at->path().filename()) || lstat(at->path().c_str(), &file) != 0) continue;
    if (IsAbandoned(*at) && unlink(at->path().c_str()) == 0) continue;
    files.push_back({{file.st_mtim.tv_sec, file.st_mtim.tv_nsec}, DiskBytes(file.st_size), *at});
    total += files.back().bytes;
  }
  std::sort(files.begin(), files.end(),
            [](const File& a, const File& b) { return a.used < b.used; });
  for (const File& file : files) {
    if (total <= to) break;
    if (fs::remove(file.path, error)) total -= file.bytes;
  }
}

}  // namespace nnmux
