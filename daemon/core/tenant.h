// Who a client is, and so what it may do and whose share it uses.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/priority.h"
#include "daemon/core/quota.h"
#include "daemon/monitor/run_stats.h"
#include "daemon/scheduler/scheduler.h"

namespace nnmux {

// A user, or all the clients of a socket that is configured as a tenant.
struct Tenant {
  const std::string name;
  const std::shared_ptr<Account> limits = std::make_shared<Account>();
  const std::shared_ptr<TimeAccount> cpu_time = std::make_shared<TimeAccount>();
  // Its calls that come without a session count as one client.
  const std::shared_ptr<TimeAccount> sessionless_cpu_time = std::make_shared<TimeAccount>(cpu_time);
  RunStats stats;
};

// Who is at the other end of a socket, on the kernel's word.
struct Peer {
  // OK if it may ask for `priority`; else PERMISSION_DENIED, saying what would allow it.
  absl::Status CheckPriority(Priority priority) const;
  // Whether it may see what `other` holds and does.
  bool Sees(const Tenant& other) const { return is_admin || tenant.get() == &other; }

  uid_t uid = 0;
  pid_t pid =
      0;  // Never used to authorise. 0 if the process is outside the daemon's pid namespace.
  std::shared_ptr<Tenant> tenant;
  Priority default_priority = Priority::kNormal;
  Priority highest_priority = Priority::kNormal;
  bool is_admin = false;
};

// Thread-safe.
class Tenants {
 public:
  absl::StatusOr<Peer> Identify(int socket);
  // Those that have a client.
  std::vector<std::shared_ptr<const Tenant>> List() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Tenant>> by_name_;
};

}  // namespace nnmux
