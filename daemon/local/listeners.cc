#include "daemon/local/listeners.h"

#include "shm/unix_socket.h"

namespace nnmux {

absl::StatusOr<TenantSockets> TenantSockets::Successors(const TenantsConfig& config) const {
  TenantSockets next;
  for (const auto& [name, wanted] : config.sockets) {
    if (wanted.path.empty()) continue;
    Socket& socket = next.by_path[wanted.path] = {name, wanted.access};
    if (by_path.contains(wanted.path)) {
      socket.file = by_path.at(wanted.path).file;
    } else if (auto file = SocketFile::Create(wanted.path, wanted.access); file.ok()) {
      socket.file = *std::move(file);
    } else {
      return WithContext(file.status(),
                         Cat("tenants.", name, ": cannot listen on ", Quoted(wanted.path)));
    }
  }
  return next;
}

absl::Status TenantSockets::ChangeAccessFrom(const TenantSockets& previous) const {
  absl::Status first;
  for (const auto& [path, socket] : by_path) {
    const auto old = previous.by_path.find(path);
    if (old == previous.by_path.end() || old->second.access == socket.access) continue;
    first.Update(WithContext(socket.file->SetAccess(socket.access),
                             Cat("tenants.", socket.tenant, ": ", Quoted(path))));
  }
  return first;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): try_emplace() moves it.
void Listeners::Add(std::shared_ptr<SocketFile> file, const Door& door) {
  const std::string name = BoundName(file->fd());
  doors_[name] = door;
  acceptors_.try_emplace(name, core_, loop_, to_grpc_, std::move(file));
}

void Listeners::Commit(TenantSockets sockets, const TenantsConfig& config) {
  for (const auto& [path, old] : tenant_sockets_.by_path) {
    const auto kept = sockets.by_path.find(path);
    if (kept != sockets.by_path.end() && kept->second.tenant == old.tenant) continue;
    const std::string name = BoundName(old.file->fd());
    acceptors_.at(name).TurnOut(Cat("tenant ", Quoted(old.tenant), " no longer has this socket"));
    if (kept != sockets.by_path.end()) continue;
    acceptors_.erase(name);
    doors_.erase(name);
  }
  tenant_sockets_ = std::move(sockets);
  for (const auto& [path, socket] : tenant_sockets_.by_path) Add(socket.file, {socket.tenant});
  core_.tenants.Configure(config, doors_);
}

void Listeners::StopListening() {
  tenant_sockets_ = {};
  // The clients' socket goes last: a successor that waits for that must find the others free.
  for (const bool clients : {false, true}) {
    for (auto& [name, acceptor] : acceptors_) {
      if (doors_.at(name).tenant.empty() == clients) acceptor.StopListening();
    }
  }
}

}  // namespace nnmux
