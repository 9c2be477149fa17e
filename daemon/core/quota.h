// The limits on what one client, one tenant and all tenants together can hold.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/status.h"
#include "daemon/config/config.h"
#include "exec/inheriting_mutex.h"

namespace nnmux {

enum class Resource {
  kFds,  // Each connection, model file, buffer and binding takes one of these by itself.
  kConnections,
  kSessions,
  kCalls,
  kThreads,  // gRPC's. A call holds one for a while even if it is refused.
  kModelFiles,
  kModelBytes,
  kBuffers,
  kBufferBytes,
  kBindings,
  kRequests,      // Queued or running.
  kWorkingBytes,  // Of running requests.
};
inline constexpr size_t kResourceCount = static_cast<size_t>(Resource::kWorkingBytes) + 1;

class Charge;

// What someone holds, and may hold. Only a Charge changes the first. Thread-safe.
class Account {
 public:
  // With no limits, until they are set.
  Account();
  // A client's, within its tenant's.
  explicit Account(std::shared_ptr<Account> tenant);
  // A tenant's. Its fds and threads also count in `all_tenants`, unless that is null.
  Account(std::string holder, std::shared_ptr<Account> all_tenants);

  // What is already held stays, even past a lower limit.
  void SetLimit(Resource resource, const Limit& limit);
  void SetLimits(const Limits& limits);

  uint64_t used(Resource resource) const { return used_[static_cast<size_t>(resource)]; }
  // The most that it could hold if nobody else held any.
  uint64_t limit(Resource resource) const;
  // The error for asking for `amount` at once, if that is past limit().
  absl::Status CheckFits(Resource resource, uint64_t amount) const;

 private:
  friend class Charge;
  absl::Status Take(Resource resource, uint64_t amount);
  void Give(Resource resource, uint64_t amount);
  Account* ParentFor(Resource resource) const;
  absl::Status Refusal(Resource resource, uint64_t held, uint64_t amount) const;

  const std::string holder_;
  const std::shared_ptr<Account> tenant_;
  const std::shared_ptr<Account> all_tenants_;
  std::array<std::atomic<uint64_t>, kResourceCount> used_ = {};
  std::array<std::atomic<uint64_t>, kResourceCount> limits_ = {};
  mutable InheritingMutex keys_mutex_;  // Pool threads refuse runs.
  std::map<Resource, std::string> keys_;
  std::mutex models_mutex_;
  std::map<std::string, std::weak_ptr<const Charge>> models_;  // By digest.
};

// Owns a share of an account's limits. Take it before allocating what it stands for.
class Charge {
 public:
  explicit Charge(std::shared_ptr<Account> account) : account_(std::move(account)) {}
  Charge(Charge&&) = default;
  Charge& operator=(Charge&& other) noexcept;
  ~Charge();

  // Past a limit, fails with RESOURCE_EXHAUSTED and adds nothing.
  absl::Status Add(Resource resource, uint64_t amount = 1);
  // For a model that has been loaded, and takes `bytes`: swaps this charge's kModelBytes for a part
  // in one charge that all of the tenant's handles to the model share, as they share its memory.
  absl::Status ShareModel(const std::string& digest, uint64_t bytes);
  // `other` must be on the same account.
  void Absorb(Charge other);
  // Gives everything back.
  void Clear();

 private:
  void GiveBack(Resource resource);

  std::shared_ptr<Account> account_;
  std::array<uint64_t, kResourceCount> amounts_ = {};
  std::shared_ptr<const Charge> model_;
};

}  // namespace nnmux
