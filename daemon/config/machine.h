// What the machine lets this process have, from which the defaults follow.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/config/config.h"

namespace nnmux {

// The tightest limits of a process's control groups and their ancestors, in cgroup v1 and v2.
struct CgroupLimits {
  // Reads /proc/self and the mounts that it lists, with `root` before each path.
  static CgroupLimits Read(const std::string& root = "");

  std::optional<double> cpus;
  std::optional<uint64_t> memory;
};

struct Machine {
  static Machine Inspect();

  // `config.threads`, or else one for each core that the daemon can keep busy.
  int Threads(const CpuConfig& config) const;

  int affinity_cores = 1;
  // Those that a thread may move to. They include isolated cores, which the affinity mask omits.
  std::vector<int> allowed_cores;
  std::optional<double> cpu_quota;
  uint64_t memory = 0;  // RAM, or the control group's limit if that is less.
  uint64_t fds = 0;     // The hard limit.
};

}  // namespace nnmux
