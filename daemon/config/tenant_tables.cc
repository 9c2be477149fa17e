#include "daemon/config/tenant_tables.h"

#include <grp.h>
#include <pwd.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "daemon/config/remote_table.h"
#include "shm/addresses.h"

namespace nnmux {
namespace {

constexpr int64_t kMostOfAnything = 1'000'000'000;
constexpr int64_t kLargestId = UINT32_MAX - 1;  // The next is "no id" to the kernel.

// `look_up` is getpwnam_r or getgrnam_r. A number stands for itself.
template <typename Entry, typename LookUp>
std::optional<uint32_t> IdOf(const std::string& name, LookUp look_up, uint32_t Entry::*id) {
  if (uint32_t number = 0; absl::SimpleAtoi(name, &number) && number <= kLargestId) return number;
  Entry entry = {};
  Entry* found = nullptr;
  // A group's entry lists all its members.
  std::vector<char> room(4096);
  while (look_up(name.c_str(), &entry, room.data(), room.size(), &found) == ERANGE) {
    room.resize(room.size() * 2);
  }
  return found != nullptr ? std::optional(entry.*id) : std::nullopt;
}

std::optional<gid_t> GroupId(const std::string& name) {
  return IdOf(name, getgrnam_r, &group::gr_gid);
}

// The table's "group": a name, a number, or "" for none. Returns whether it has one.
bool ReadGroup(const TomlTable& table, std::string& name, std::optional<gid_t>& gid) {
  if (table.IsText("group")) {
    return table.Text("group", "the name or number of a group on this machine",
                      [&](const std::string& text) {
                        name = text;
                        gid = text.empty() ? std::nullopt : GroupId(text);
                        return text.empty() || gid;
                      });
  }
  if (!table.Integer("group", gid, 0, kLargestId)) return false;
  name = Cat(*gid);
  return true;
}

RealtimeConfig ReadRealtime(const TomlTable& table, const Config& config) {
  // The service's user is often root, which is who most containers' processes are.
  RealtimeConfig realtime{.own_user = !IsSystemSocket(config.socket)};
  if (!ReadGroup(table, realtime.group, realtime.gid)) realtime.gid = GroupId(realtime.group);
  table.Bool("own_user", realtime.own_user);
  return realtime;
}

Limits DefaultLimits(const Machine& machine) {
  // A client with a model and a binding holds about a dozen fds.
  constexpr uint64_t kClients = 1024;
  constexpr uint64_t kFds = 16 * kClients;
  // A tenant at all three memory limits leaves a quarter for the others and the system.
  const uint64_t memory = machine.memory / 4;
  return {.connections = {kClients},
          .fds = {std::min(kFds, machine.fds / 2)},
          .calls = {kClients / 2},
          .queue_depth = {4 * kClients},
          .mapped_memory = {memory},
          .model_memory = {memory},
          .working_memory = {memory}};
}

// Overrides `limits` with what `table`, which is named `prefix`, has.
void ReadLimits(const TomlTable& table, const std::string& prefix, Limits& limits) {
  const auto name = [&](const char* key, Limit& limit, bool given) {
    if (given || limit.key.empty()) limit.key = Cat(prefix, ".", key);
  };
  const auto count = [&](const char* key, Limit& limit, int64_t most) {
    name(key, limit, table.Integer(key, limit.value, 1, most));
  };
  const auto size = [&](const char* key, Limit& limit) {
    name(key, limit, table.Size(key, limit.value));
    if (limit.value == 0) table.Refuse(key, "a size above 0");
  };
  count("connections", limits.connections, kMostOfAnything);
  count("fds", limits.fds, kMostOfAnything);
  count("calls", limits.calls, kMostGrpcThreads / 2);
  count("queue_depth", limits.queue_depth, kMostOfAnything);
  size("mapped_memory", limits.mapped_memory);
  size("model_memory", limits.model_memory);
  size("working_memory", limits.working_memory);
}

TenantRules ReadRules(const TomlTable& table, const std::string& name, TenantRules rules) {
  rules.table = name;
  const bool has_priority = table.Class("priority", rules.priority);
  Priority highest = rules.priority;
  if (table.Class("highest_priority", highest) || has_priority) rules.highest_priority = highest;
  if (has_priority && rules.priority < highest) {
    table.Refuse("priority", Cat("no class above highest_priority, which is ", Name(highest)));
  }
  rules.priority = std::max(rules.priority, highest);
  table.Strings("models", rules.models);
  ReadLimits(table.Table("limits"), name + ".limits", rules.limits);
  return rules;
}

TenantRules ReadAnonymous(const TomlTable& table, const RemoteConfig& remote,
                          TenantRules defaults) {
  // With its threads for refusals, it leaves most of the remote ones to those with credentials.
  constexpr uint64_t kCalls = 256;
  if (defaults.limits.calls.value > kCalls) defaults.limits.calls = {kCalls};
  // Likewise half of a listener's connections, where some clients can have credentials.
  const auto connections = static_cast<uint64_t>((remote.connections + 1) / 2);
  if (remote.has_tls() && defaults.limits.connections.value > connections) {
    defaults.limits.connections = {connections};
  }
  TenantRules rules = ReadRules(table, "remote.anonymous", std::move(defaults));
  rules.highest_priority = rules.highest_priority.value_or(Priority::kNormal);
  if (rules.highest_priority == Priority::kRealtime) {
    table.Refuse(table.Has("highest_priority") ? "highest_priority" : "priority",
                 R"("normal" or "background")");
  }
  return rules;
}

void ReadUsers(const TomlTable& users, CredentialsReader& credentials, TenantsConfig& config) {
  for (const std::string& name : users.Keys()) {
    TenantRules rules =
        ReadRules(users.Table(name), Cat("users.", Printable(name)), config.everyone);
    credentials.Read(users.Table(name), rules);
    const std::optional<uid_t> uid = IdOf(name, getpwnam_r, &passwd::pw_uid);
    if (!uid) {
      users.Refuse(name, "it to be named after a user of this machine, or a uid");
    } else if (const auto [other, added] = config.users.emplace(*uid, rules); !added) {
      users.Refuse(name, Cat("one for each user, and ", other->second.table, " is the same user"));
    }
  }
}

// It goes into metrics' labels and messages, and must not look like a user's "uid:N".
bool IsTenantName(const std::string& name) {
  constexpr size_t kLongest = 64;
  return !name.empty() && name.size() <= kLongest && name != kAdministrator &&
         std::all_of(name.begin(), name.end(), [](char letter) {
           return absl::ascii_isalnum(letter) || letter == '-' || letter == '_';
         });
}

// Only text, since the number 440 is not the mode 0440.
bool ParseMode(const std::string& text, mode_t& mode) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), mode, 8);
  return error == std::errc() && end == text.data() + text.size() && mode <= 0777;
}

void ReadSockets(const TomlTable& tenants, std::set<std::string> taken,
                 CredentialsReader& credentials, TenantsConfig& config) {
  for (const std::string& name : tenants.Keys()) {
    const TomlTable table = tenants.Table(name);
    if (!IsTenantName(name)) {
      tenants.Refuse(name, Cat("a name of up to 64 letters, digits, - and _, other than ",
                               Quoted(kAdministrator)));
    }
    TenantSocket& socket = config.sockets[name];
    table.Path("socket", socket.path);
    socket.path = socket.path.empty() ? "" : CanonicalSocketPath(socket.path);
    const bool is_remote = table.Has("token_file") || table.Has("certificate_names");
    if (socket.path.empty() ? !is_remote : !taken.insert(socket.path).second) {
      table.Refuse("socket", "the path of a socket for this tenant alone");
    }
    table.Text("mode", R"(permissions in octal and in quotes, such as "0660")",
               [&](const std::string& text) { return ParseMode(text, socket.access.mode); });
    std::string group;
    ReadGroup(table, group, socket.access.group);
    socket.rules = ReadRules(table, Cat("tenants.", name), config.everyone);
    credentials.Read(table, socket.rules);
    // Who connects, and with which groups, makes no difference.
    socket.rules.highest_priority = socket.rules.highest_priority.value_or(Priority::kNormal);
  }
}

}  // namespace

TenantsConfig ReadTenantTables(const TomlTable& file, const Config& config,
                               const Machine& machine) {
  // The rest is for the daemon's own files, and the administrator.
  const uint64_t shared_fds = machine.fds - std::min<uint64_t>(machine.fds / 4, 1024);
  TenantsConfig tenants{.realtime = ReadRealtime(file.Table("realtime"), config),
                        .everyone = {.limits = DefaultLimits(machine)},
                        .total_fds = {shared_fds, "the daemon's RLIMIT_NOFILE"}};
  ReadLimits(file.Table("limits"), "limits", tenants.everyone.limits);
  tenants.anonymous =
      ReadAnonymous(file.Table("remote").Table("anonymous"), config.remote, tenants.everyone);
  CredentialsReader credentials;
  ReadUsers(file.Table("users"), credentials, tenants);
  ReadSockets(file.Table("tenants"),
              {CanonicalSocketPath(config.socket), CanonicalSocketPath(config.admin_socket)},
              credentials, tenants);
  return tenants;
}

}  // namespace nnmux
