#include "daemon/core/tenant.h"

#include <sys/socket.h>
#include <unistd.h>

namespace nnmux {

absl::Status Peer::CheckPriority(Priority priority) const {
  if (priority >= highest_priority) return absl::OkStatus();
  return absl::PermissionDeniedError(
      Cat("tenant ", Quoted(tenant->name), " may not ask for priority ", Name(priority)));
}

absl::StatusOr<Peer> Tenants::Identify(int socket) {
  ucred credentials = {};
  socklen_t size = sizeof credentials;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0)
    return ErrnoStatus("identifying the caller");
  Peer peer{credentials.uid, credentials.pid};
  peer.is_admin = peer.uid == geteuid();
  if (peer.is_admin) peer.highest_priority = Priority::kRealtime;

  const std::string name = Cat("uid:", peer.uid);
  const std::lock_guard lock(mutex_);
  peer.tenant = by_name_[name].lock();
  if (peer.tenant != nullptr) return peer;
  std::erase_if(by_name_, [](const auto& entry) { return entry.second.expired(); });
  peer.tenant.reset(new Tenant{name});
  by_name_[name] = peer.tenant;
  return peer;
}

std::vector<std::shared_ptr<const Tenant>> Tenants::List() const {
  std::vector<std::shared_ptr<const Tenant>> tenants;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, weak] : by_name_) {
    if (auto tenant = weak.lock()) tenants.push_back(std::move(tenant));
  }
  return tenants;
}

}  // namespace nnmux
