#include "daemon/core/quota.h"

#include "daemon/config/units.h"
#include "shm/ring.h"

namespace nnmux {
namespace {

constexpr uint64_t kNoLimit = UINT64_MAX;
// The threads that a tenant at its limit of calls has for being told so.
constexpr uint64_t kThreadsForRefusals = 256;

struct Kind {
  enum Unit { kCount, kFd, kByte };

  const char* name;
  Unit unit;
  // Fixed, so that one client's leak does not take all that its tenant has.
  uint64_t per_client = kNoLimit;
};

// In the order of Resource.
constexpr std::array<Kind, kResourceCount> kKinds = {{
    {"file descriptors", Kind::kCount},
    {"connections", Kind::kFd},
    {"sessions", Kind::kCount},
    {"gRPC calls in progress", Kind::kCount, 128},
    {"gRPC threads", Kind::kCount},
    {"model files", Kind::kFd, 2048},
    {"of model memory", Kind::kByte},
    {"buffers", Kind::kFd, 1024},
    {"of buffers", Kind::kByte},
    {"bindings", Kind::kFd, ring::kSlots},
    {"requests queued or running", Kind::kCount, ring::kSlots},
    {"of working memory", Kind::kByte},
}};

size_t Index(Resource resource) { return static_cast<size_t>(resource); }

}  // namespace

Account::Account() : Account("all tenants", nullptr) {}

Account::Account(std::shared_ptr<Account> tenant)
    : holder_("one client"), tenant_(std::move(tenant)) {
  for (size_t index = 0; index < kResourceCount; ++index) limits_[index] = kKinds[index].per_client;
}

Account::Account(std::string holder, std::shared_ptr<Account> all_tenants)
    : holder_(std::move(holder)), all_tenants_(std::move(all_tenants)) {
  for (std::atomic<uint64_t>& limit : limits_) limit = kNoLimit;
}

void Account::SetLimit(Resource resource, const Limit& limit) {
  const std::lock_guard lock(keys_mutex_);
  keys_[resource] = limit.key;
  limits_[Index(resource)] = limit.value;
}

void Account::SetLimits(const Limits& limits) {
  SetLimit(Resource::kFds, limits.fds);
  SetLimit(Resource::kConnections, limits.connections);
  SetLimit(Resource::kSessions, limits.connections);
  SetLimit(Resource::kCalls, limits.calls);
  SetLimit(Resource::kThreads,
           {std::min<uint64_t>(limits.calls.value, kMostGrpcThreads) + kThreadsForRefusals,
            limits.calls.key});
  SetLimit(Resource::kModelBytes, limits.model_memory);
  SetLimit(Resource::kBufferBytes, limits.mapped_memory);
  SetLimit(Resource::kRequests, limits.queue_depth);
  SetLimit(Resource::kWorkingBytes, limits.working_memory);
}

// What runs take stops at the tenant, so that tenants share no cache line.
Account* Account::ParentFor(Resource resource) const {
  if (tenant_) return tenant_.get();
  return resource == Resource::kFds || resource == Resource::kThreads ? all_tenants_.get()
                                                                      : nullptr;
}

uint64_t Account::limit(Resource resource) const {
  const Account* parent = ParentFor(resource);
  return std::min<uint64_t>(limits_[Index(resource)], parent ? parent->limit(resource) : kNoLimit);
}

absl::Status Account::CheckFits(Resource resource, uint64_t amount) const {
  if (amount > limits_[Index(resource)]) return Refusal(resource, used(resource), amount);
  const Account* parent = ParentFor(resource);
  return parent ? parent->CheckFits(resource, amount) : absl::OkStatus();
}

absl::Status Account::Refusal(Resource resource, uint64_t held, uint64_t amount) const {
  const Kind& kind = kKinds[Index(resource)];
  const auto format = [&](uint64_t n) { return kind.unit == Kind::kByte ? FormatSize(n) : Cat(n); };
  const std::lock_guard lock(keys_mutex_);
  const auto key = keys_.find(resource);
  return OverLimit("over the limit of ", format(limits_[Index(resource)]), " ", kind.name, " for ",
                   holder_, " (", key != keys_.end() ? key->second : "fixed", "): ", format(held),
                   " held, and ", format(amount), " more asked for");
}

absl::Status Account::Take(Resource resource, uint64_t amount) {
  const uint64_t limit = limits_[Index(resource)].load(std::memory_order_relaxed);
  std::atomic<uint64_t>& used = used_[Index(resource)];
  uint64_t held = used;
  do {
    if (amount > limit - std::min(held, limit)) return Refusal(resource, held, amount);
  } while (!used.compare_exchange_weak(held, held + amount));
  Account* parent = ParentFor(resource);
  absl::Status status = parent ? parent->Take(resource, amount) : absl::OkStatus();
  if (!status.ok()) used -= amount;
  return status;
}

void Account::Give(Resource resource, uint64_t amount) {
  used_[Index(resource)] -= amount;
  if (Account* parent = ParentFor(resource)) parent->Give(resource, amount);
}

Charge& Charge::operator=(Charge&& other) noexcept {
  std::swap(account_, other.account_);
  std::swap(amounts_, other.amounts_);
  std::swap(model_, other.model_);
  return *this;
}

Charge::~Charge() {
  if (account_) Clear();
}

void Charge::GiveBack(Resource resource) {
  uint64_t& amount = amounts_[Index(resource)];
  if (amount != 0) account_->Give(resource, std::exchange(amount, 0));
}

void Charge::Clear() {
  for (size_t index = 0; index < kResourceCount; ++index) GiveBack(static_cast<Resource>(index));
  model_.reset();
}

absl::Status Charge::Add(Resource resource, uint64_t amount) {
  NNMUX_RETURN_IF_ERROR(account_->Take(resource, amount));
  if (kKinds[Index(resource)].unit == Kind::kFd) {
    if (absl::Status status = Add(Resource::kFds, amount); !status.ok()) {
      account_->Give(resource, amount);
      return status;
    }
  }
  amounts_[Index(resource)] += amount;
  return absl::OkStatus();
}

absl::Status Charge::ShareModel(const std::string& digest, uint64_t bytes) {
  GiveBack(Resource::kModelBytes);
  const std::shared_ptr<Account>& tenant = account_->tenant_ ? account_->tenant_ : account_;
  const std::lock_guard lock(tenant->models_mutex_);
  std::erase_if(tenant->models_, [](const auto& entry) { return entry.second.expired(); });
  model_ = tenant->models_[digest].lock();
  if (model_) return absl::OkStatus();
  auto shared = std::make_shared<Charge>(tenant);
  NNMUX_RETURN_IF_ERROR(shared->Add(Resource::kModelBytes, bytes));
  tenant->models_[digest] = model_ = std::move(shared);
  return absl::OkStatus();
}

void Charge::Absorb(Charge other) {
  for (size_t index = 0; index < kResourceCount; ++index) {
    amounts_[index] += std::exchange(other.amounts_[index], 0);
  }
}

}  // namespace nnmux
