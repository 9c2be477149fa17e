#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/status.h"
#include "base/unique_fd.h"

namespace nnmux {

// The dma-bufs that the daemon has allocated for each tenant, until the kernel frees them. A client
// can keep the fd after it has released the handle, and no cgroup of its own pays for that memory.
//
// An epoll set holds no reference to its files, and drops each when the last one goes. So what it
// still lists is what someone still holds. Thread-safe.
class Loans {
 public:
  Loans();

  // Keeps room for one buffer while it lives, which should be until that has been recorded.
  using Reservation = std::shared_ptr<const void>;

  // RESOURCE_EXHAUSTED if `bytes` more would take the tenant past `limit`.
  absl::StatusOr<Reservation> Reserve(const std::string& tenant, uint64_t bytes, uint64_t limit);
  absl::Status Record(const std::string& tenant, int fd, uint64_t bytes);

 private:
  struct Total {
    uint64_t count = 0;
    uint64_t bytes = 0;
  };
  struct Loan {
    std::string tenant;
    uint64_t bytes;
  };

  Total LentOrReserved(const std::string& tenant);
  absl::Status ForgetFreed();

  const UniqueFd epoll_;
  std::mutex mutex_;
  uint64_t next_id_ = 0;
  std::map<uint64_t, Loan> loans_;
  std::map<std::string, Total> totals_;
  std::list<Loan> reserved_;
  size_t count_after_sweep_ = 0;
};

}  // namespace nnmux
