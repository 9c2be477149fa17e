#include "daemon/core/quota.h"

#include "shm/ring.h"

namespace nnmux {
namespace {

struct Limit {
  const char* name;
  uint64_t per_client;
  uint64_t per_user;
};

constexpr uint64_t kGiB = uint64_t{1} << 30;

// In the order of Resource. A user at every limit holds about 14,000 of the daemon's fds.
constexpr std::array<Limit, kResourceCount> kLimits = {{
    // More than sessions, so that the library's clients meet the limit that comes with a message.
    {"connections", 512, 512},
    {"sessions", 256, 256},
    {"gRPC calls in progress", 128, 256},
    {"model files", 2048, 4096},
    {"bytes of model files", 8 * kGiB, 64 * kGiB},
    {"buffers", 1024, 4096},
    {"bytes of buffers", 8 * kGiB, 32 * kGiB},
    {"bindings", ring::kSlots, 4096},
    {"requests queued or running", ring::kSlots, 4096},
    {"bytes of working memory", 8 * kGiB, 16 * kGiB},
}};

}  // namespace

absl::Status Account::Take(Resource resource, uint64_t amount) {
  const Limit& limits = kLimits[static_cast<size_t>(resource)];
  const uint64_t limit = user_ ? limits.per_client : limits.per_user;
  std::atomic<uint64_t>& used = used_[static_cast<size_t>(resource)];
  uint64_t held = used;
  do {
    if (amount > limit - held) {
      return OverLimit("over the limit of ", limit, " ", limits.name, " for one ",
                       user_ ? "client" : "user", ": ", held, " held, and ", amount,
                       " more asked for");
    }
  } while (!used.compare_exchange_weak(held, held + amount));
  absl::Status status = user_ ? user_->Take(resource, amount) : absl::OkStatus();
  if (!status.ok()) used -= amount;
  return status;
}

void Account::Give(Resource resource, uint64_t amount) {
  used_[static_cast<size_t>(resource)] -= amount;
  if (user_) user_->Give(resource, amount);
}

Charge& Charge::operator=(Charge&& other) noexcept {
  std::swap(account_, other.account_);
  std::swap(amounts_, other.amounts_);
  return *this;
}

Charge::~Charge() {
  if (account_) Clear();
}

void Charge::Clear() {
  for (size_t index = 0; index < kResourceCount; ++index) {
    if (amounts_[index] != 0)
      account_->Give(static_cast<Resource>(index), std::exchange(amounts_[index], 0));
  }
}

absl::Status Charge::Add(Resource resource, uint64_t amount) {
  NNMUX_RETURN_IF_ERROR(account_->Take(resource, amount));
  amounts_[static_cast<size_t>(resource)] += amount;
  return absl::OkStatus();
}

void Charge::Absorb(Charge other) {
  for (size_t index = 0; index < kResourceCount; ++index) {
    amounts_[index] += std::exchange(other.amounts_[index], 0);
  }
}

}  // namespace nnmux
