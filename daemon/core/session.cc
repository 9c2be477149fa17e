#include "daemon/core/session.h"

#include <sys/random.h>

#include "absl/strings/escaping.h"
#include "daemon/core/binding.h"
#include "daemon/monitor/source.h"

namespace nnmux {
namespace {

std::atomic<uint64_t> next_session = 1;
std::atomic<Handle> next_handle = 1;

void CloseIfBinding(const Held& held) {
  if (const auto* binding = std::get_if<std::shared_ptr<Binding>>(&held)) (*binding)->Close();
}

}  // namespace

absl::StatusOr<std::shared_ptr<Session>> Session::Create(Peer peer,
                                                         std::unique_ptr<ring::Consumer> ring) {
  Charge charge(peer.tenant->limits);
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kSessions));
  char secret[16];
  if (getrandom(secret, sizeof secret, 0) != sizeof secret) return ErrnoStatus("making a token");
  return std::shared_ptr<Session>(new Session(std::move(peer),
                                              absl::BytesToHexString({secret, sizeof secret}),
                                              std::move(charge), std::move(ring)));
}

Session::Session(Peer peer, std::string token, Charge charge, std::unique_ptr<ring::Consumer> ring)
    : id_(next_session++),
      peer_(std::move(peer)),
      process_name_(ProcessName(peer_.pid, peer_.uid)),
      token_(std::move(token)),
      account_(std::make_shared<Account>(peer_.tenant->limits)),
      cpu_time_(std::make_shared<TimeAccount>(peer_.tenant->cpu_time)),
      charge_(std::move(charge)),
      ring_(std::move(ring)) {}

absl::StatusOr<Handle> Session::Add(Held held) {
  const std::lock_guard lock(mutex_);
  if (closed_) return absl::CancelledError("the session has ended");
  const Handle handle = next_handle++;
  held_[handle] = std::move(held);
  return handle;
}

absl::Status Session::Release(Handle handle) {
  std::unique_lock lock(mutex_);
  const auto entry = held_.extract(handle);
  lock.unlock();
  if (entry.empty()) return UnknownHandle("object", handle);
  CloseIfBinding(entry.mapped());
  refused_entries = 0;
  return absl::OkStatus();
}

std::vector<Held> Session::Close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  auto taken = std::exchange(held_, {});
  lock.unlock();
  std::vector<Held> all;
  for (auto& [handle, held] : taken) {
    CloseIfBinding(held);
    all.push_back(std::move(held));
  }
  return all;
}

std::vector<std::shared_ptr<const HeldModel>> Session::Models() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<const HeldModel>> models;
  for (const auto& [handle, held] : held_) {
    if (const auto* model = std::get_if<std::shared_ptr<HeldModel>>(&held)) {
      models.push_back(*model);
    }
  }
  return models;
}

absl::Status Session::UnknownHandle(std::string_view kind, Handle handle) {
  return absl::NotFoundError(Cat("this session holds no ", kind, " with handle ", handle));
}

}  // namespace nnmux
