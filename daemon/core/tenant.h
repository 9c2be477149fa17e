// Who a client is, and so what it may do and whose share it uses.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/priority.h"
#include "daemon/config/config.h"
#include "daemon/core/quota.h"
#include "daemon/scheduler/scheduler.h"

namespace nnmux {

// What the configuration allows a tenant, which a reload changes under its clients. Thread-safe.
class Rights {
 public:
  // `user` is the tenant's uid, if it is a user.
  void Set(const TenantRules& rules, const RealtimeConfig& realtime, std::optional<uid_t> user);

 private:
  friend struct Peer;
  static constexpr gid_t kNoGroup = -1;

  std::atomic<Priority> default_priority_ = Priority::kNormal;
  std::atomic<Priority> highest_priority_ = Priority::kNormal;
  std::atomic<gid_t> realtime_group_ = kNoGroup;  // Its members may go higher.
  mutable std::mutex mutex_;
  std::string remedy_;  // What would allow a higher class.
  std::vector<std::string> models_ = {"*"};
};

// A user, a tenant of the configuration, the anonymous remote clients, or the administrator.
struct Tenant {
  const std::string name;  // "uid:1000", a name in [tenants], kAnonymous or kAdministrator.
  const std::shared_ptr<Account> limits = std::make_shared<Account>();
  const std::shared_ptr<TimeAccount> cpu_time = std::make_shared<TimeAccount>(nullptr, limits);
  // Its calls that come without a session count as one client.
  const std::shared_ptr<TimeAccount> sessionless_cpu_time = std::make_shared<TimeAccount>(cpu_time);
  Rights rights;
};

// Who is at the other end of a connection: on the kernel's word, or by a remote one's credentials.
struct Peer {
  static constexpr uid_t kRemote = -1;

  bool is_remote() const { return uid == kRemote; }
  // If so, it may use named models only.
  bool is_anonymous() const { return tenant->name == kAnonymous; }
  // These two follow reloads, and neither lock nor allocate.
  Priority default_priority() const;
  Priority highest_priority() const;
  // OK if it may ask for `priority`; else PERMISSION_DENIED, saying what would allow it.
  absl::Status CheckPriority(Priority priority) const;
  // Whether it may see what `other` holds and does.
  bool Sees(const Tenant& other) const { return is_admin || tenant.get() == &other; }
  // If not, it is answered as if the daemon had no model of that name.
  bool SeesModel(const std::string& name) const;

  uid_t uid = 0;
  // Never used to authorise. 0 if the process is outside the daemon's pid namespace.
  pid_t pid = 0;
  std::shared_ptr<Tenant> tenant;
  bool is_admin = false;
  std::shared_ptr<const std::vector<gid_t>> groups;  // Those it had when it connected, sorted.
};

// What one of the daemon's sockets makes of those who connect to it.
struct Door {
  // Empty if each is the tenant of its uid. Else kAdministrator, or in TenantsConfig::sockets.
  std::string tenant;
};

// Thread-safe.
class Tenants {
 public:
  // `doors` are by each listening socket's BoundName(). Tenants that have clients change at once.
  void Configure(TenantsConfig config, std::map<std::string, Door> doors);

  // `socket` is a connection that one of those accepted.
  absl::StatusOr<Peer> Identify(int socket);
  // A remote client, of the tenant of `user` or else of the one named `name`.
  absl::StatusOr<Peer> IdentifyRemote(const std::string& name, std::optional<uid_t> user);
  // Those that have a client.
  std::vector<std::shared_ptr<const Tenant>> List() const;

 private:
  struct Entry {
    std::weak_ptr<Tenant> tenant;
    std::optional<uid_t> user;
  };

  std::shared_ptr<Tenant> FindOrAdd(const std::string& name, std::optional<uid_t> user);
  void ApplyRules(Tenant& tenant, std::optional<uid_t> user) const;

  const std::shared_ptr<Account> all_tenants_ = std::make_shared<Account>();
  mutable std::mutex mutex_;
  TenantsConfig config_;
  std::map<std::string, Door> doors_;
  std::map<std::string, Entry> by_name_;
};

}  // namespace nnmux
