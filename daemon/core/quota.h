// The limits on what one client, and all the clients of one user, can hold.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "base/status.h"

namespace nnmux {

enum class Resource {
  kConnections,
  kSessions,
  kCalls,
  kModelFiles,
  kModelBytes,
  kBuffers,
  kBufferBytes,
  kBindings,
  kRequests,      // Queued or running.
  kWorkingBytes,  // Of running requests.
};
inline constexpr size_t kResourceCount = static_cast<size_t>(Resource::kWorkingBytes) + 1;

// What a user, or one of a user's clients, holds. Only a Charge changes it.
class Account {
 public:
  // A user's if `user` is null.
  explicit Account(std::shared_ptr<Account> user = nullptr) : user_(std::move(user)) {}

  uint64_t used(Resource resource) const { return used_[static_cast<size_t>(resource)]; }

 private:
  friend class Charge;
  absl::Status Take(Resource resource, uint64_t amount);
  void Give(Resource resource, uint64_t amount);

  const std::shared_ptr<Account> user_;
  std::array<std::atomic<uint64_t>, kResourceCount> used_ = {};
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
  // `other` must be on the same account.
  void Absorb(Charge other);
  // Gives everything back.
  void Clear();

 private:
  std::shared_ptr<Account> account_;
  std::array<uint64_t, kResourceCount> amounts_ = {};
};

}  // namespace nnmux
