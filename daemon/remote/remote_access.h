// What every TCP front door shares: who a client is, the TLS material, and readiness.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/core/tenant.h"
#include "daemon/remote/certificates.h"

namespace nnmux {

// Thread-safe, and follows reloads.
class RemoteAccess {
 public:
  explicit RemoteAccess(Tenants& tenants) : tenants_(tenants) {}

  void Configure(const Config& config);

  // `authorization` is the value of that header, or empty. `certificate_names` are those of a
  // certificate that TLS has verified. A token comes before a certificate, and a wrong one of
  // either is refused even if anonymous clients are allowed. The peer is never an administrator.
  // Fails with UNAUTHENTICATED.
  absl::StatusOr<Peer> Identify(std::string_view authorization,
                                std::span<const std::string> certificate_names) const;

  Certificates& certificates() { return certificates_; }

  // What health checks and readiness probes report. Work is refused only later, by Activity.
  bool is_ready() const { return is_ready_; }
  void AnnounceDrain() { is_ready_ = false; }

 private:
  using Digest = std::array<unsigned char, 32>;

  // As Tenants::IdentifyRemote() takes it.
  struct Owner {
    std::string name;
    std::optional<uid_t> user;
  };

  static Digest DigestOf(std::string_view token);
  absl::StatusOr<Owner> OwnerOfToken(std::string_view authorization) const;
  absl::StatusOr<Owner> OwnerOfCertificate(std::span<const std::string> names) const;

  Tenants& tenants_;
  Certificates certificates_;
  std::atomic<bool> is_ready_ = true;
  mutable std::mutex mutex_;
  std::vector<std::pair<Digest, Owner>> by_token_;
  std::map<std::string, Owner> by_certificate_name_;
  bool allows_anonymous_ = false;
};

}  // namespace nnmux
