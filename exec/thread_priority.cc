#include "exec/thread_priority.h"

#include <sched.h>

#include "absl/strings/str_join.h"

namespace nnmux {

absl::Status SetThreadPriority(Priority priority, int fifo_priority) {
  if (priority == Priority::kNormal || (priority == Priority::kRealtime && fifo_priority == 0)) {
    return absl::OkStatus();
  }
  const bool realtime = priority == Priority::kRealtime;
  const sched_param parameters{.sched_priority = realtime ? fifo_priority : 0};
  if (sched_setscheduler(0, realtime ? SCHED_FIFO : SCHED_IDLE, &parameters) != 0) {
    return ErrnoStatus(realtime ? Cat("SCHED_FIFO at priority ", fifo_priority) : "SCHED_IDLE");
  }
  return absl::OkStatus();
}

absl::Status SetThreadCores(std::span<const int> cores) {
  if (cores.empty()) return absl::OkStatus();
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int core : cores) CPU_SET(core, &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0) {
    return ErrnoStatus(Cat("cores ", absl::StrJoin(cores, ",")));
  }
  return absl::OkStatus();
}

}  // namespace nnmux
