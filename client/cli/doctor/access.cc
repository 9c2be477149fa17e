#include "client/cli/doctor/access.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/status.h"

namespace nnmux::cli {
namespace {

namespace fs = std::filesystem;

std::string UserName(uid_t id) {
  const passwd* user = getpwuid(id);
  return user != nullptr ? user->pw_name : Cat(id);
}

// Whether the user would have the group after logging in anew.
bool IsListedIn(gid_t wanted) {
  const passwd* user = getpwuid(geteuid());
  if (user == nullptr) return false;
  int count = 0;
  getgrouplist(user->pw_name, user->pw_gid, nullptr, &count);
  std::vector<gid_t> groups(count);
  return getgrouplist(user->pw_name, user->pw_gid, groups.data(), &count) >= 0 &&
         std::find(groups.begin(), groups.end(), wanted) != groups.end();
}

Denial Explain(const std::string& path, const struct stat& file, int wanted) {
  const group* entry = getgrgid(file.st_gid);
  const std::string group = entry != nullptr ? entry->gr_name : Cat(file.st_gid);
  const std::string user = UserName(geteuid());
  const std::string facts = Cat(Quoted(path), " belongs to ", UserName(file.st_uid), ":", group,
                                " with mode ", absl::StrFormat("%04o", file.st_mode & 07777));
  const auto allows = [&](int shift) {
    return (static_cast<int>(file.st_mode >> shift) & wanted) == wanted;
  };
  const bool is_owner = file.st_uid == geteuid();
  const bool is_member = file.st_gid == getegid() || group_member(file.st_gid) != 0;
  if (allows(is_owner ? 6 : is_member ? 3 : 0)) {
    return {Cat(facts, ", which admits this user, but something else does not"),
            "look for an access list (getfacl) or a security module's denial (dmesg)"};
  }
  // Nobody should be told to join root's group.
  if (is_owner || !allows(3) || file.st_gid == 0) {
    return {Cat(facts, ", which keeps this user out"),
            "have its owner open it to one of this user's groups, with chgrp and chmod"};
  }
  if (IsListedIn(file.st_gid)) {
    return {Cat(facts, "; the user ", user, " is in that group, but this login began before that"),
            Cat("log in again, or run: newgrp ", group)};
  }
  if (entry == nullptr || getpwuid(geteuid()) == nullptr) {
    return {Cat(facts, ", and this process is not in that group"),
            Cat("give it the group ", file.st_gid, "; for a container: --group-add ", file.st_gid)};
  }
  return {Cat(facts, ", and the user ", user, " is not in that group"),
          Cat("sudo adduser ", user, " ", group, ", and log in again")};
}

std::optional<Denial> FindOwnDenial(const fs::path& path, int wanted) {
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0 ||
      faccessat(AT_FDCWD, path.c_str(), wanted, AT_EACCESS) == 0 ||
      (errno != EACCES && errno != EPERM) || (wanted == X_OK && !S_ISDIR(file.st_mode))) {
    return std::nullopt;
  }
  return Explain(path, file, wanted);
}

}  // namespace

std::optional<Denial> FindDenial(const std::string& path, int wanted) {
  fs::path folder;
  for (const fs::path& part : fs::path(path).parent_path()) {
    if (std::optional<Denial> denial = FindOwnDenial(folder /= part, X_OK)) return denial;
  }
  return FindOwnDenial(path, wanted);
}

}  // namespace nnmux::cli
