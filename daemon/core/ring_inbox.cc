#include "daemon/core/ring_inbox.h"

#include <sys/socket.h>

#include "daemon/core/binding.h"

namespace nnmux {
namespace {

// Unlike runs, refusals are not bounded by the number of bindings, so a flood of them would take
// time from every other client.
constexpr uint32_t kMostRefusedEntries = ring::kSlots;

size_t ThreadNumber() {
  static std::atomic<size_t> next = 0;
  thread_local const size_t number = next++;
  return number;
}

}  // namespace

std::vector<std::unique_lock<std::mutex>> RingInbox::LockAll() {
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(kReaderLocks + 1);
  for (ReaderLock& lock : reader_locks_) locks.emplace_back(lock.mutex);
  locks.emplace_back(polling_mutex_);
  return locks;
}

void RingInbox::Add(Session& session, int channel) {
  const auto locks = LockAll();
  session.ring()->SetPolling(polling_);
  sources_.push_back({session.ring(), &session, channel, std::make_unique<std::atomic<bool>>()});
}

void RingInbox::Remove(const Session& session) {
  const auto locks = LockAll();
  std::erase_if(sources_, [&](const Source& source) { return source.session == &session; });
}

void RingInbox::SetPolling(bool polling) {
  const std::lock_guard lock(polling_mutex_);
  polling_ = polling;
  for (const Source& source : sources_) source.ring->SetPolling(polling);
}

void RingInbox::Poll(bool /*rung*/) {
  const std::lock_guard lock(reader_locks_[ThreadNumber() % kReaderLocks].mutex);
  for (const Source& source : sources_) {
    if (source.ring->IsEmpty() || *source.broken) continue;
    const absl::Status damage = Drain(source);
    if (damage.ok() || source.broken->exchange(true)) continue;
    source.ring->SetFarewell(std::string(damage.message()));
    shutdown(source.channel, SHUT_RDWR);
  }
}

absl::Status RingInbox::Drain(const Source& source) {
  Session& session = *source.session;
  for (uint32_t count = 0; count < ring::kSlots; ++count) {
    NNMUX_ASSIGN_OR_RETURN(const std::optional<ring::Submission> entry, source.ring->Pop());
    if (!entry) break;
    // Clients that take turns would each find the daemon idle, and all spin.
    const bool only_sender = last_sender_.exchange(&session, std::memory_order_relaxed) == &session;
    const bool core_may_be_free = spare_cores_ >= (only_sender ? 1 : std::ssize(sources_));
    const auto binding = session.Find<Binding>(entry->binding);
    if (binding.ok() && (*binding)->Run(*entry, core_may_be_free)) continue;

    if (++session.refused_entries > kMostRefusedEntries) {
      return Invalid("more than ", kMostRefusedEntries, " ring entries were refused");
    }
    source.ring->BeginRecord(
        entry->slot, binding.ok() ? absl::FailedPreconditionError("the binding is already running")
                                  : binding.status());
    source.ring->Publish(entry->slot);
  }
  return absl::OkStatus();
}

}  // namespace nnmux
