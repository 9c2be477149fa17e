#include "daemon/remote/remote_access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "absl/strings/match.h"
#include "proto/remote.h"

namespace nnmux {

RemoteAccess::Digest RemoteAccess::DigestOf(std::string_view token) {
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

void RemoteAccess::Configure(const Config& config) {
  if (!config.remote.enabled()) return;
  certificates_.Configure(config.remote.tls);
  const std::lock_guard lock(mutex_);
  allows_anonymous_ = config.remote.allow_anonymous;
  by_token_.clear();
  by_certificate_name_.clear();
  if (!config.remote.has_tls()) return;
  const auto add = [this](const TenantRules& rules, const Owner& owner) {
    for (const std::string& token : rules.tokens) by_token_.emplace_back(DigestOf(token), owner);
    for (const std::string& name : rules.certificate_names) by_certificate_name_[name] = owner;
  };
  for (const auto& [uid, rules] : config.tenants.users) add(rules, {.user = uid});
  for (const auto& [name, tenant] : config.tenants.sockets) add(tenant.rules, {name});
}

absl::StatusOr<RemoteAccess::Owner> RemoteAccess::OwnerOfToken(
    std::string_view authorization) const {
  if (!absl::StartsWithIgnoreCase(ForAbseil(authorization), kBearer)) {
    return absl::UnauthenticatedError("the authorization must be 'Bearer ' and a token");
  }
  // Digests have one length, and each is compared in full, so the time taken tells nothing.
  const Digest given = DigestOf(authorization.substr(std::string_view(kBearer).size()));
  const Owner* found = nullptr;
  for (const auto& [digest, owner] : by_token_) {
    if (CRYPTO_memcmp(digest.data(), given.data(), given.size()) == 0) found = &owner;
  }
  if (found == nullptr) return absl::UnauthenticatedError("the bearer token is no tenant's");
  return *found;
}

absl::StatusOr<RemoteAccess::Owner> RemoteAccess::OwnerOfCertificate(
    std::span<const std::string> names) const {
  // The first in the alphabet, so that the order in which a front door lists them does not matter.
  auto found = by_certificate_name_.end();
  for (const std::string& name : names) {
    const auto entry = by_certificate_name_.find(name);
    if (entry == by_certificate_name_.end()) continue;
    if (found == by_certificate_name_.end() || name < found->first) found = entry;
  }
  if (found != by_certificate_name_.end()) return found->second;
  return absl::UnauthenticatedError(Cat("the client certificate is for ", Quoted(names.front()),
                                        ", which is in no tenant's certificate_names"));
}

absl::StatusOr<Peer> RemoteAccess::Identify(std::string_view authorization,
                                            std::span<const std::string> certificate_names) const {
  std::unique_lock lock(mutex_);
  Owner owner = {kAnonymous};
  // Where there are no tokens, the header was meant for a proxy on the way.
  if (!authorization.empty() && !by_token_.empty()) {
    NNMUX_ASSIGN_OR_RETURN(owner, OwnerOfToken(authorization));
  } else if (!certificate_names.empty()) {
    NNMUX_ASSIGN_OR_RETURN(owner, OwnerOfCertificate(certificate_names));
  } else if (!allows_anonymous_) {
    return absl::UnauthenticatedError(
        Cat("this daemon needs ", by_token_.empty() ? "a client certificate"
                                  : by_certificate_name_.empty()
                                      ? "a bearer token"
                                      : "a bearer token or a client certificate"));
  }
  lock.unlock();
  return tenants_.IdentifyRemote(owner.name, owner.user);
}

}  // namespace nnmux
