#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "base/status.h"
#include "base/unique_fd.h"

namespace nnmux {

// Says when something in a set of folders has changed, by inotify. Until it has a folder to watch,
// it has no thread and no fd. Thread-safe.
class FolderWatcher {
 public:
  using Path = std::filesystem::path;

  // `on_change` is called on a thread of the watcher's, once a burst of changes has died down.
  explicit FolderWatcher(std::function<void()> on_change) : on_change_(std::move(on_change)) {}
  ~FolderWatcher() { Stop(); }

  // Replaces the set: `folders` themselves, and for those and `files`, the folder of each link on
  // the way. A folder that is new to the set counts as a change, as it may have changed since the
  // caller looked. After an error, the others are still watched.
  absl::Status Watch(const std::set<Path>& folders, const std::set<Path>& files);

  // Whether a file in one of the folders has been written to, and not yet closed.
  bool IsBeingWritten(const Path& file);

  // No call of `on_change` follows.
  void Stop();

 private:
  absl::Status Start();
  void Run();
  // Needs the lock.
  void ReadEvents();

  const std::function<void()> on_change_;
  std::mutex mutex_;
  UniqueFd inotify_;
  UniqueFd changed_;             // An eventfd, for the thread.
  std::map<int, Path> folders_;  // By watch descriptor, and without links.
  std::set<Path> being_written_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace nnmux
