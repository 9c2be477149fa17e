// What the kernel says of a worker and the programs that it runs, none of which can leave its
// process group.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace nnmux {

// Of all its threads. 0 once it has been reaped.
int64_t CpuNanosecondsOf(pid_t process);

// For one thread.
class ProcessGroup {
 public:
  struct Use {
    uint64_t memory = 0;  // Private, and resident or swapped.
    uint64_t threads = 0;
  };

  explicit ProcessGroup(pid_t leader) : leader_(leader), members_{leader} {}

  Use Measure();
  // As Measure() last found them.
  const std::vector<pid_t>& members() const { return members_; }

 private:
  std::vector<pid_t> FindMembers();

  const pid_t leader_;
  std::vector<pid_t> members_;
  pid_t newest_of_machine_ = 0;
  int searches_due_ = 0;
};

}  // namespace nnmux
