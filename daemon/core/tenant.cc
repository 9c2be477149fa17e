#include "daemon/core/tenant.h"

#include <fnmatch.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "shm/unix_socket.h"

namespace nnmux {
namespace {

// For the administrator, and for calls that have a thread but are not yet counted.
constexpr int kReservedGrpcThreads = 256;

absl::StatusOr<std::vector<gid_t>> GroupsOf(int socket, gid_t primary) {
  // Room from the start, since qemu-user writes to the buffer even if there are no groups.
  std::vector<gid_t> groups(1);
  socklen_t size = sizeof(gid_t);
  while (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) {
    // Before Linux 4.13, or under an emulator that cannot pass on more than one, none are known.
    if (errno == ENOPROTOOPT || (errno == ERANGE && size <= groups.size() * sizeof(gid_t))) {
      size = 0;
      break;
    }
    if (errno != ERANGE) return ErrnoStatus("reading the caller's groups");
    groups.resize(size / sizeof(gid_t));
  }
  groups.resize(size / sizeof(gid_t));
  groups.push_back(primary);
  std::sort(groups.begin(), groups.end());
  return groups;
}

std::string HowToGetRealtime(const RealtimeConfig& realtime, uid_t user) {
  std::string setting = Cat("set users.", user, ".highest_priority in the daemon's configuration");
  if (realtime.group.empty()) return setting;
  return Cat(realtime.gid ? "" : "create the group, send the daemon SIGHUP, ",
             "add the user to the group ", Quoted(realtime.group), " and log in again; or ",
             setting);
}

}  // namespace

void Rights::Set(const TenantRules& rules, const RealtimeConfig& realtime,
                 std::optional<uid_t> user) {
  const bool by_identity = user && !rules.highest_priority;
  const bool own = by_identity && realtime.own_user && *user == geteuid();
  const std::lock_guard lock(mutex_);
  default_priority_ = rules.priority;
  highest_priority_ =
      rules.highest_priority.value_or(own ? Priority::kRealtime : Priority::kNormal);
  realtime_group_ = by_identity ? realtime.gid.value_or(kNoGroup) : kNoGroup;
  remedy_ = by_identity ? HowToGetRealtime(realtime, *user)
            : rules.table == "remote.anonymous"
                ? "connect with a token or a client certificate"
                : Cat("raise ", rules.table, ".highest_priority in the daemon's configuration");
  models_ = rules.models;
}

Priority Peer::default_priority() const { return tenant->rights.default_priority_; }

Priority Peer::highest_priority() const {
  const gid_t group = tenant->rights.realtime_group_;
  const bool is_member = groups && std::binary_search(groups->begin(), groups->end(), group);
  return is_member ? Priority::kRealtime : tenant->rights.highest_priority_.load();
}

absl::Status Peer::CheckPriority(Priority priority) const {
  if (priority >= highest_priority()) return absl::OkStatus();
  const std::lock_guard lock(tenant->rights.mutex_);
  return absl::PermissionDeniedError(Cat("tenant ", Quoted(tenant->name),
                                         " may not ask for priority ", Name(priority),
                                         "; to allow it, ", tenant->rights.remedy_));
}

bool Peer::SeesModel(const std::string& name) const {
  const std::lock_guard lock(tenant->rights.mutex_);
  const std::vector<std::string>& patterns = tenant->rights.models_;
  return name.find('\0') == std::string::npos &&
         std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
           return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
         });
}

void Tenants::Configure(TenantsConfig config, std::map<std::string, Door> doors) {
  const std::lock_guard lock(mutex_);
  config_ = std::move(config);
  doors_ = std::move(doors);
  all_tenants_->SetLimit(Resource::kFds, config_.total_fds);
  all_tenants_->SetLimit(Resource::kThreads, {kMostGrpcThreads - kReservedGrpcThreads, "fixed"});
  for (const auto& [name, entry] : by_name_) {
    if (const auto tenant = entry.tenant.lock()) ApplyRules(*tenant, entry.user);
  }
}

void Tenants::ApplyRules(Tenant& tenant, std::optional<uid_t> user) const {
  if (tenant.name == kAdministrator) {
    return tenant.rights.Set({.highest_priority = Priority::kRealtime}, {}, user);
  }
  const TenantRules* rules = &config_.everyone;
  if (user && config_.users.contains(*user)) rules = &config_.users.at(*user);
  if (tenant.name == kAnonymous) {
    rules = &config_.anonymous;
  } else if (!user) {
    if (!config_.sockets.contains(tenant.name)) return;  // Its clients are on their way out.
    rules = &config_.sockets.at(tenant.name).rules;
  }
  tenant.rights.Set(*rules, config_.realtime, user);
  tenant.limits->SetLimits(rules->limits);
}

std::shared_ptr<Tenant> Tenants::FindOrAdd(const std::string& name, std::optional<uid_t> user) {
  if (std::shared_ptr<Tenant> tenant = by_name_[name].tenant.lock()) return tenant;
  std::erase_if(by_name_, [](const auto& entry) { return entry.second.tenant.expired(); });
  auto account = std::make_shared<Account>(Cat("tenant ", Quoted(name)),
                                           name == kAdministrator ? nullptr : all_tenants_);
  std::shared_ptr<Tenant> tenant(new Tenant{name, std::move(account)});
  ApplyRules(*tenant, user);
  by_name_[name] = {tenant, user};
  return tenant;
}

absl::StatusOr<Peer> Tenants::Identify(int socket) {
  ucred credentials = {};
  socklen_t size = sizeof credentials;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
    return ErrnoStatus("identifying the caller");
  }
  NNMUX_ASSIGN_OR_RETURN(std::vector<gid_t> groups, GroupsOf(socket, credentials.gid));
  Peer peer{.uid = credentials.uid,
            .pid = credentials.pid,
            .groups = std::make_shared<const std::vector<gid_t>>(std::move(groups))};
  const std::string listener = BoundName(socket);

  const std::lock_guard lock(mutex_);
  const auto door = doors_.find(listener);
  if (door == doors_.end()) return absl::UnavailableError("the daemon has closed this socket");
  const std::string& name = door->second.tenant;
  peer.is_admin = name == kAdministrator;
  // The file's mode says the same, but anyone who owns a file can widen that by mistake.
  if (peer.is_admin && peer.uid != 0 && peer.uid != geteuid()) {
    return absl::PermissionDeniedError("only root and the daemon's user may administer it");
  }
  peer.tenant = name.empty() ? FindOrAdd(Cat("uid:", peer.uid), peer.uid) : FindOrAdd(name, {});
  return peer;
}

absl::StatusOr<Peer> Tenants::IdentifyRemote(const std::string& name, std::optional<uid_t> user) {
  const std::lock_guard lock(mutex_);
  if (user) return Peer{.uid = Peer::kRemote, .tenant = FindOrAdd(Cat("uid:", *user), user)};
  if (name != kAnonymous && !config_.sockets.contains(name)) {
    return absl::UnauthenticatedError(Cat("there is no longer a tenant ", Quoted(name)));
  }
  return Peer{.uid = Peer::kRemote, .tenant = FindOrAdd(name, {})};
}

std::vector<std::shared_ptr<const Tenant>> Tenants::List() const {
  std::vector<std::shared_ptr<const Tenant>> tenants;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, entry] : by_name_) {
    if (auto tenant = entry.tenant.lock()) tenants.push_back(std::move(tenant));
  }
  return tenants;
}

}  // namespace nnmux
