// Child processes and temporary folders for tests and benchmarks. Failures throw.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/unique_fd.h"

namespace nnmux::testing {

// Polls until `condition` holds. The limit is generous, as only a failing test waits it out.
bool Eventually(const std::function<bool()>& condition,
                std::chrono::seconds limit = std::chrono::seconds(20));

// Removed, with its contents, when this goes.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  std::string operator/(const std::string& name) const { return path_ / name; }
  std::string path() const { return path_; }
  // Makes the folders on the way, and returns the file's path.
  std::string Write(const std::string& name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

// A child, which is killed when this goes or the thread that made it ends.
class Process {
 public:
  explicit Process(const std::vector<std::string>& arguments);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void Signal(int signal) const;
  bool IsRunning();
  // The exit status, or 128 plus the signal that ended it.
  int Wait();
  // Its standard output and error so far.
  std::string Output() const;

  // With those that it has yet to reap.
  std::vector<pid_t> Children() const;
  size_t CountFds() const;
  size_t CountThreads() const;
  std::map<std::string, size_t> CountThreadsByName() const;
  // Those whose name in /proc contains `part`.
  size_t CountMappings(const std::string& part) const;
  size_t ResidentBytes() const;
  // Over all its threads.
  std::chrono::nanoseconds CpuTime() const;

 private:
  UniqueFd output_;
  pid_t pid_ = 0;
  UniqueFd pidfd_;
  std::optional<int> status_;
};

}  // namespace nnmux::testing
