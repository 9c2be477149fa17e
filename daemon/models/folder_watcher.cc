#include "daemon/models/folder_watcher.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>

#include <chrono>
#include <optional>

namespace nnmux {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Long enough for a few files that are copied one after another to count as one change.
constexpr auto kQuiet = 100ms;
// A file that never stops changing must not hold up news of the others.
constexpr auto kLongestDelay = 1s;
// As the kernel's own limit for one path.
constexpr int kMostLinks = 40;

constexpr uint32_t kEvents = IN_CREATE | IN_DELETE | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB |
                             IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR | IN_EXCL_UNLINK;

// Follows `path`, and adds each folder in which a change could make it lead elsewhere: those with a
// link on its way, and the one in which the way ends too soon. Returns where it leads, if anywhere.
std::optional<fs::path> Follow(const fs::path& path, int& links_left, std::set<fs::path>& folders) {
  fs::path at;
  for (const fs::path& part : path) {
    if (part.empty() || part == ".") continue;
    const fs::path next = part == ".." ? at.parent_path() : at / part;
    std::error_code error;
    const fs::file_status status = fs::symlink_status(next, error);
    if (!error && !fs::is_symlink(status)) {
      at = next;
      continue;
    }
    folders.insert(at);
    if (error || --links_left < 0) return std::nullopt;
    const std::optional<fs::path> target =
        Follow(at / fs::read_symlink(next, error), links_left, folders);
    if (!target) return std::nullopt;
    at = *target;
  }
  return at;
}

std::optional<fs::path> Follow(const fs::path& path, std::set<fs::path>& folders) {
  int links_left = kMostLinks;
  std::error_code error;
  return Follow(fs::absolute(path, error), links_left, folders);
}

}  // namespace

absl::Status FolderWatcher::Watch(const std::set<Path>& folders, const std::set<Path>& files) {
  std::set<Path> wanted;
  for (const Path& folder : folders) {
    if (const std::optional<Path> found = Follow(folder, wanted)) wanted.insert(*found);
  }
  for (const Path& file : files) {
    if (const std::optional<Path> found = Follow(file, wanted)) wanted.insert(found->parent_path());
  }

  const std::lock_guard lock(mutex_);
  if (stopping_ || (wanted.empty() && !thread_.joinable())) return absl::OkStatus();
  if (!thread_.joinable()) NNMUX_RETURN_IF_ERROR(Start());
  absl::Status status;
  std::map<int, Path> watched;
  for (const Path& folder : wanted) {
    const int watch = inotify_add_watch(inotify_.get(), folder.c_str(), kEvents);
    if (watch < 0) {
      if (errno != ENOENT) status.Update(ErrnoStatus(Cat("watching ", Quoted(folder.string()))));
      continue;
    }
    watched[watch] = folder;
    if (!folders_.contains(watch)) eventfd_write(changed_.get(), 1);
  }
  for (const auto& [watch, folder] : folders_) {
    if (!watched.contains(watch)) inotify_rm_watch(inotify_.get(), watch);
  }
  std::erase_if(being_written_,
                [&](const Path& file) { return !wanted.contains(file.parent_path()); });
  folders_ = std::move(watched);
  return status;
}

absl::Status FolderWatcher::Start() {
  inotify_.Reset(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (!inotify_.valid()) return ErrnoStatus("starting inotify");
  changed_.Reset(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!changed_.valid()) return ErrnoStatus("making an eventfd");
  thread_ = std::thread([this] { Run(); });
  return absl::OkStatus();
}

void FolderWatcher::Stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  if (!thread_.joinable()) return;
  eventfd_write(changed_.get(), 1);
  lock.unlock();
  thread_.join();
}

bool FolderWatcher::IsBeingWritten(const Path& file) {
  std::error_code error;
  const Path real = fs::canonical(file, error);
  const std::lock_guard lock(mutex_);
  if (inotify_.valid()) ReadEvents();
  return being_written_.contains(real);
}

void FolderWatcher::ReadEvents() {
  alignas(inotify_event) char events[4096];
  for (ssize_t size = 0; (size = read(inotify_.get(), events, sizeof events)) > 0;) {
    eventfd_write(changed_.get(), 1);
    for (ssize_t at = 0; at < size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(events + at);
      at += static_cast<ssize_t>(sizeof event + event.len);
      if ((event.mask & IN_Q_OVERFLOW) != 0) being_written_.clear();
      const auto folder = folders_.find(event.wd);
      if (folder == folders_.end() || event.len == 0 || (event.mask & IN_ATTRIB) != 0) continue;
      if ((event.mask & IN_MODIFY) != 0) {
        being_written_.insert(folder->second / event.name);
      } else {
        being_written_.erase(folder->second / event.name);
      }
    }
  }
}

void FolderWatcher::Run() {
  pthread_setname_np(pthread_self(), "nnmux-watcher");
  std::optional<Clock::time_point> first_change;
  while (true) {
    pollfd fds[] = {{inotify_.get(), POLLIN}, {changed_.get(), POLLIN}};
    const int ready = poll(fds, std::size(fds), first_change ? static_cast<int>(kQuiet / 1ms) : -1);
    {
      const std::lock_guard lock(mutex_);
      if (stopping_) return;
      ReadEvents();
      eventfd_t changes = 0;
      if (eventfd_read(changed_.get(), &changes) == 0 && !first_change) first_change = Clock::now();
    }
    if (first_change && (ready == 0 || Clock::now() - *first_change > kLongestDelay)) {
      first_change.reset();
      on_change_();
    }
  }
}

}  // namespace nnmux
