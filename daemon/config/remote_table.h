#pragma once

#include <map>
#include <string>

#include "daemon/config/config_file.h"
#include "daemon/config/toml_table.h"

namespace nnmux {

// HOST:PORT, or "" for none.
void ReadAddress(const TomlTable& table, std::string_view key, std::string& address);

// Reads [remote], but for its table `anonymous`.
RemoteConfig ReadRemoteTable(const TomlTable& table, const Flags& flags);

// Reads the remote credentials of one tenant after another, and refuses any that two of them share.
class CredentialsReader {
 public:
  void Read(const TomlTable& table, TenantRules& rules);

 private:
  // The table that has each.
  std::map<std::string, std::string> tokens_;
  std::map<std::string, std::string> names_;
};

// Refuses a listener that would be open to all unasked, or would take tokens in the clear.
absl::Status CheckRemote(const Config& config);

}  // namespace nnmux
