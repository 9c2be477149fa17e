#include "daemon/config/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"

namespace nnmux {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

bool ListHas(const std::string& list, const std::string& item) {
  return Cat(",", list, ",").find(Cat(",", item, ",")) != std::string::npos;
}

// The process's group in the v1 hierarchy that has `controller`, or in v2's if that is empty.
std::optional<fs::path> GroupOf(const std::string& root, const std::string& controller) {
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const Words words = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (words.size() == 3 && ListHas(words[1], controller)) return words[2];
  }
  return std::nullopt;
}

std::string Unescaped(const std::string& path) {
  std::string plain;
  return absl::CUnescape(path, &plain) ? plain : path;
}

// The folders of that group and of as many of its ancestors as are mounted.
std::vector<fs::path> FoldersOf(const std::string& root, const std::string& controller) {
  std::vector<fs::path> folders;
  const std::optional<fs::path> group = GroupOf(root, controller);
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; group && std::getline(mounts, line);) {
    // ID PARENT DEVICE TOP MOUNT-POINT ... - TYPE SOURCE OPTIONS
    const Words words = absl::StrSplit(line, ' ');
    if (words.size() < 10) continue;
    const std::string& type = words[words.size() - 3];
    if (controller.empty() ? type != "cgroup2"
                           : type != "cgroup" || !ListHas(words.back(), controller)) {
      continue;
    }
    const fs::path below = group->lexically_relative(Unescaped(words[3]));
    if (below.empty() || *below.begin() == "..") continue;
    folders.emplace_back(root + Unescaped(words[4]));
    for (const fs::path& part : below) folders.push_back(folders.back() / part);
  }
  return folders;
}

// Keeps the least. "max", -1 and a missing file all mean no limit, and read as 0 or less.
template <typename T>
void Tighten(std::optional<T>& limit, double value) {
  if (value > 0 && value < 0x1p62 && (!limit || static_cast<T>(value) < *limit)) {
    limit = static_cast<T>(value);
  }
}

double NumberIn(const fs::path& file) {
  double number = 0;
  std::ifstream(file) >> number;
  return number;
}

std::vector<int> CoresOfThisThread() {
  cpu_set_t set;
  std::vector<int> cores;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  return cores;
}

}  // namespace

CgroupLimits CgroupLimits::Read(const std::string& root) {
  CgroupLimits limits;
  for (const fs::path& folder : FoldersOf(root, "")) {
    double quota = 0;
    double period = 1;
    std::ifstream(folder / "cpu.max") >> quota >> period;
    Tighten(limits.cpus, quota / period);
    Tighten(limits.memory, NumberIn(folder / "memory.max"));
    Tighten(limits.memory, NumberIn(folder / "memory.high"));
  }
  for (const fs::path& folder : FoldersOf(root, "cpu")) {
    Tighten(limits.cpus,
            NumberIn(folder / "cpu.cfs_quota_us") / NumberIn(folder / "cpu.cfs_period_us"));
  }
  for (const fs::path& folder : FoldersOf(root, "memory")) {
    Tighten(limits.memory, NumberIn(folder / "memory.limit_in_bytes"));
  }
  return limits;
}

Machine Machine::Inspect() {
  const CgroupLimits cgroup = CgroupLimits::Read();
  const uint64_t ram = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  Machine machine{.affinity_cores = static_cast<int>(CoresOfThisThread().size()),
                  .cpu_quota = cgroup.cpus,
                  .memory = std::min(ram, cgroup.memory.value_or(ram)),
                  .fds = files.rlim_max};
  // A thread that asks for every core gets those that are online and in its cpuset.
  std::thread([&] {
    cpu_set_t all;
    std::memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
    machine.allowed_cores = CoresOfThisThread();
  }).join();
  return machine;
}

int Machine::Threads(const CpuConfig& config) const {
  if (config.threads > 0) return config.threads;
  const double cores =
      config.cores.empty() ? affinity_cores : static_cast<int>(config.cores.size());
  // Rounded down: past its quota, the whole group is stopped for the rest of a 100 ms period.
  return std::max(static_cast<int>(std::min(cores, cpu_quota.value_or(cores))), 1);
}

}  // namespace nnmux
