#include "daemon/config/remote_table.h"

#include <cstdlib>

#include "base/files.h"
#include "daemon/config/units.h"
#include "proto/protocol.h"
#include "shm/addresses.h"
#include "shm/tokens.h"

namespace nnmux {
namespace {

// Nothing slows a guesser down, so a token must be beyond guessing.
constexpr size_t kShortestToken = 16;

// No message quotes the file's contents, nor its name, which may be a token in the wrong place.
std::vector<std::string> ReadTokens(const TomlTable& table) {
  table.Conceal("token_file");
  std::string path;
  if (!table.Path("token_file", path) || path.empty()) return {};
  const absl::StatusOr<std::string> text = ReadFile(path);
  if (!text.ok()) {
    table.Refuse("token_file",
                 Cat("the path of a file that can be read (", text.status().message(), ")"));
    return {};
  }
  absl::StatusOr<std::vector<std::string>> tokens = ParseTokens(*text, kShortestToken);
  if (tokens.ok()) return *std::move(tokens);
  // Emptying the file must revoke its tokens, which a failed reload would leave in force. One that
  // nobody knows takes their place, so that the daemon goes on asking for tokens.
  if (absl::IsNotFound(tokens.status())) {
    std::string unknown(2 * kShortestToken, '\0');
    arc4random_buf(unknown.data(), unknown.size());
    return {unknown};
  }
  table.Refuse("token_file",
               Cat("a file with a token on each line, such as `openssl rand -hex 32` prints, but ",
                   tokens.status().message()));
  return {};
}

void ReadTimeout(const TomlTable& table, std::string_view key, std::chrono::milliseconds& value) {
  if (table.Duration(key, value) && (value.count() < 100 || value > std::chrono::hours(24))) {
    table.Refuse(key, R"(a duration from "100ms" to "24h")");
  }
}

}  // namespace

void ReadAddress(const TomlTable& table, std::string_view key, std::string& address) {
  table.Text(key, R"(HOST:PORT, such as "127.0.0.1:9464")", [&](const std::string& text) {
    address = text;
    return text.empty() || ParseAddress(text);
  });
}

RemoteConfig ReadRemoteTable(const TomlTable& table, const Flags& flags) {
  RemoteConfig remote;
  ReadAddress(table, "listen", remote.listen);
  ReadAddress(table, "http_listen", remote.http_listen);
  table.Bool("allow_anonymous", remote.allow_anonymous);
  remote.listen = flags.listen.value_or(remote.listen);
  remote.http_listen = flags.http_listen.value_or(remote.http_listen);
  remote.allow_anonymous |= flags.allow_anonymous;

  TlsFiles& tls = remote.tls;
  table.Path("certificate", tls.certificate);
  table.Conceal("key");
  table.Path("key", tls.key);
  if (tls.key.find("-----BEGIN") != std::string::npos) {
    table.Refuse("key", "the path of the key's file, and not the key");
  }
  table.Path("client_ca", tls.client_ca);
  if (remote.has_tls() && tls.key.empty()) table.Refuse("key", "the certificate's private key");
  if (!remote.has_tls() && !(tls.key.empty() && tls.client_ca.empty())) {
    table.Refuse("certificate", "the daemon's certificate, for TLS");
  }

  table.Integer("connections", remote.connections, 1, 1'000'000);
  if (table.Size("message_size", remote.message_size) &&
      (remote.message_size < 1024 || remote.message_size > kMaxMessageBytes)) {
    table.Refuse("message_size", Cat("a size from 1 KiB to ", FormatSize(kMaxMessageBytes)));
  }
  ReadTimeout(table, "handshake_timeout", remote.handshake_timeout);
  ReadTimeout(table, "request_timeout", remote.request_timeout);
  table.Duration("drain_delay", remote.drain_delay);
  return remote;
}

void CredentialsReader::Read(const TomlTable& table, TenantRules& rules) {
  const auto claim = [&](const char* key, const std::vector<std::string>& values, auto& owners) {
    for (const std::string& value : values) {
      const std::string& owner = owners.try_emplace(value, rules.table).first->second;
      if (owner != rules.table) table.Refuse(key, Cat("nothing that ", owner, " has too"));
    }
  };
  rules.tokens = ReadTokens(table);
  claim("token_file", rules.tokens, tokens_);
  table.Strings("certificate_names", rules.certificate_names);
  claim("certificate_names", rules.certificate_names, names_);
  if (names_.contains("")) table.Refuse("certificate_names", "no empty name");
}

absl::Status CheckRemote(const Config& config) {
  const RemoteConfig& remote = config.remote;
  if (!remote.enabled()) return absl::OkStatus();
  for (const std::string& address : {remote.listen, remote.http_listen}) {
    if (address.empty() || ParseAddress(address)) continue;
    return Invalid("cannot listen on ", Quoted(address),
                   "; expected HOST:PORT, such as 0.0.0.0:8001");
  }
  bool has_credentials = false;
  const auto check = [&](const TenantRules& rules) {
    has_credentials |= !rules.tokens.empty() || !rules.certificate_names.empty();
    if (!rules.tokens.empty() && !remote.has_tls()) {
      return Invalid(rules.table, ".token_file needs TLS; set remote.certificate and remote.key");
    }
    if (!rules.certificate_names.empty() && remote.tls.client_ca.empty()) {
      return Invalid(rules.table, ".certificate_names needs remote.client_ca");
    }
    return absl::OkStatus();
  };
  for (const auto& [uid, rules] : config.tenants.users) NNMUX_RETURN_IF_ERROR(check(rules));
  for (const auto& [name, tenant] : config.tenants.sockets) {
    NNMUX_RETURN_IF_ERROR(check(tenant.rules));
  }
  if (has_credentials || remote.allow_anonymous) return absl::OkStatus();
  return Invalid(
      "a TCP listener needs TLS (remote.certificate and remote.key) and a tenant with a token_file "
      "or certificate_names; or --allow-anonymous, which lets anyone run the named models");
}

}  // namespace nnmux
