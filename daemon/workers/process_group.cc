#include "daemon/workers/process_group.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <memory>

#include "base/status.h"

namespace nnmux {
namespace {

// The number last given to a process or thread, or 0 if /proc does not say.
pid_t NewestPid() {
  std::string skipped;
  pid_t newest = 0;
  std::ifstream("/proc/loadavg") >> skipped >> skipped >> skipped >> skipped >> newest;
  return newest;
}

// Address space that is only reserved is not in these figures, nor are shared buffers and files.
ProcessGroup::Use UseOf(pid_t process) {
  ProcessGroup::Use use;
  std::ifstream status(Cat("/proc/", process, "/status"));
  for (std::string line; std::getline(status, line);) {
    const auto field = [&](std::string_view name) -> uint64_t {
      return line.starts_with(name) ? std::strtoull(&line[name.size()], nullptr, 10) : 0;
    };
    use.memory += (field("RssAnon:") + field("VmSwap:") + field("VmPTE:")) * 1024;
    use.threads += field("Threads:");
  }
  return use;
}

}  // namespace

int64_t CpuNanosecondsOf(pid_t process) {
  clockid_t clock = 0;
  timespec time = {};
  if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &time) != 0) return 0;
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

ProcessGroup::Use ProcessGroup::Measure() {
  const std::vector<pid_t> before = std::exchange(members_, FindMembers());
  Use sum;
  for (const pid_t member : members_) {
    const Use use = UseOf(member);
    sum.threads += use.threads;
    // Between its fork and its exec, a new process shows all its parent's memory.
    if (std::ranges::binary_search(before, member)) sum.memory += use.memory;
  }
  return sum;
}

std::vector<pid_t> ProcessGroup::FindMembers() {
  // Listing a machine's processes is slow, and needless unless one has started. It is done twice
  // then, as a process has its number a moment before it is listed.
  const pid_t newest = NewestPid();
  if (std::exchange(newest_of_machine_, newest) != newest || newest == 0 || members_.size() > 1)
    searches_due_ = 2;
  const std::unique_ptr<DIR, int (*)(DIR*)> all(searches_due_ > 0 ? opendir("/proc") : nullptr,
                                                closedir);
  if (all == nullptr) return {leader_};
  --searches_due_;
  std::vector<pid_t> members = {leader_};
  while (const dirent* const entry = readdir(all.get())) {
    const pid_t process = std::atoi(entry->d_name);
    if (process > 0 && process != leader_ && getpgid(process) == leader_)
      members.push_back(process);
  }
  std::ranges::sort(members);
  return members;
}

}  // namespace nnmux
