#include "daemon/core/ring_inbox.h"

#include <sys/socket.h>

#include <algorithm>

#include "daemon/core/binding.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// Unlike runs, refusals are not bounded by the number of bindings, so a flood of them would take
// time from every other client.
constexpr uint32_t kMostRefusedEntries = ring::kSlots;

// Launching this many takes a few microseconds.
constexpr uint32_t kBatch = 8;
// Enough batches for all that a queue can hold. Entries that come later ring the doorbell.
constexpr uint32_t kMostRounds = ring::kSlots / kBatch;

// A look at a cold ring misses the cache, so this many each interval take 1-2% of one core. They go
// round 500 clients in a millisecond, which is the grain of fair shares.
constexpr size_t kRingsPerSweep = 50;
constexpr int64_t kSweepInterval = 100'000;

size_t ThreadNumber() {
  static std::atomic<size_t> next = 0;
  thread_local const size_t number = next++;
  return number;
}

}  // namespace

InheritingMutex& RingInbox::Sources::ReaderLock() {
  return locks_[ThreadNumber() % locks_.size()].mutex;
}

void RingInbox::Sources::lock() {
  for (Padded& padded : locks_) padded.mutex.lock();
}

void RingInbox::Sources::unlock() {
  for (Padded& padded : locks_) padded.mutex.unlock();
}

void RingInbox::Add(Session& session, int channel) {
  auto source = std::unique_ptr<Source>(
      new Source{session.ring(), ring::Queue::kOrdinary, &session, channel});
  const std::lock_guard lock(ordinary_);
  by_doorbell_[session.ring()->doorbell_fd()] = source.get();
  if (hot_count_ < kHotRings) MakeHot(*source);
  ordinary_.all.push_back(std::move(source));
  ++client_count_;
}

void RingInbox::AddRealtime(Session& session, int channel) {
  auto source = std::unique_ptr<Source>(
      new Source{session.ring(), ring::Queue::kRealtime, &session, channel});
  const std::lock_guard lock(realtime_);
  realtime_.all.push_back(std::move(source));
}

void RingInbox::Remove(const Session& session) {
  const auto is_its = [&](const auto& source) { return source->session == &session; };
  if (session.ring()->realtime_doorbell_fd() >= 0) {
    const std::lock_guard lock(realtime_);
    std::erase_if(realtime_.all, is_its);
  }
  const std::lock_guard lock(ordinary_);
  const std::lock_guard hot_lock(hot_mutex_);
  const auto hot = std::find_if(hot_.begin(), hot_.begin() + hot_count_,
                                [&](const auto& place) { return is_its(place.load()); });
  if (hot != hot_.begin() + hot_count_) *hot = hot_[--hot_count_].load();
  by_doorbell_.erase(session.ring()->doorbell_fd());
  client_count_ -= std::erase_if(ordinary_.all, is_its);
}

void RingInbox::SetPolling(bool polling) {
  const std::lock_guard lock(hot_mutex_);
  polling_ = polling;
  for (size_t index = 0; index < hot_count_; ++index) hot_[index].load()->ring->SetPolling(polling);
}

void RingInbox::Poll(Priority thread_class, int doorbell) {
  thread_class == Priority::kRealtime ? PollRealtime() : PollOrdinary(doorbell);
}

void RingInbox::Flush() {
  for (Sources* sources : {&realtime_, &ordinary_}) {
    const std::lock_guard lock(sources->ReaderLock());
    for (const auto& source : sources->all) TakeAll(*source);
  }
}

void RingInbox::PollRealtime() {
  const std::lock_guard lock(realtime_.ReaderLock());
  for (uint32_t round = 0; round < kMostRounds; ++round) {
    bool took = false;
    for (const auto& source : realtime_.all) took |= source->HasEntries() && TakeBatch(*source);
    if (!took) return;
  }
}

void RingInbox::PollOrdinary(int doorbell) {
  const std::lock_guard lock(ordinary_.ReaderLock());
  if (ordinary_.all.size() > hot_count_) LookAtColdRings(doorbell);
  for (uint32_t round = 0; round < kMostRounds; ++round) {
    bool took = false;
    for (size_t index = 0, count = hot_count_; index < count; ++index) {
      Source& source = *hot_[index];
      if (!source.HasEntries() || !TakeBatch(source)) continue;
      took = true;
      if (!source.hot) TakeAll(source);  // Whoever cooled it just now found it claimed.
    }
    // While a thread is awake another poll will come. The last look must leave nothing behind.
    if (!took || polling_) return;
  }
}

void RingInbox::LookAtColdRings(int doorbell) {
  const auto look_at = [this](Source& source) {
    if (!source.hot && source.HasEntries()) MakeHot(source);
  };
  if (doorbell >= 0) {
    const auto rung = by_doorbell_.find(doorbell);
    if (rung != by_doorbell_.end()) look_at(*rung->second);
    return;
  }
  const int64_t now = SteadyNanoseconds();
  int64_t swept_at = swept_at_;
  if (now - swept_at < kSweepInterval || !swept_at_.compare_exchange_strong(swept_at, now)) return;
  const size_t count = std::min(kRingsPerSweep, ordinary_.all.size());
  const size_t first = next_to_sweep_.fetch_add(count);
  for (size_t index = first; index < first + count; ++index)
    look_at(*ordinary_.all[index % ordinary_.all.size()]);
}

void RingInbox::MakeHot(Source& source) {
  std::unique_lock lock(hot_mutex_);
  if (source.hot.exchange(true)) return;
  source.ring->SetPolling(polling_);
  if (hot_count_ < kHotRings) {
    hot_[hot_count_] = &source;
    ++hot_count_;
    return;
  }
  // A ring that has been used since its last turn to cool keeps its place.
  for (size_t spared = 0;
       spared < kHotRings && hot_[next_to_cool_].load()->used_lately.exchange(false); ++spared) {
    next_to_cool_ = (next_to_cool_ + 1) % kHotRings;
  }
  Source& cooled = *hot_[next_to_cool_].exchange(&source);
  next_to_cool_ = (next_to_cool_ + 1) % kHotRings;
  cooled.hot = false;
  cooled.ring->SetPolling(false);
  lock.unlock();
  std::atomic_thread_fence(std::memory_order_seq_cst);
  TakeAll(cooled);
}

void RingInbox::TakeAll(Source& source) {
  for (uint32_t round = 0; round < kMostRounds && source.HasEntries(); ++round) TakeBatch(source);
}

bool RingInbox::TakeBatch(Source& source) {
  if (source.claimed.exchange(true)) return false;
  source.used_lately.store(true, std::memory_order_relaxed);
  for (uint32_t count = 0; count < kBatch; ++count) {
    const absl::StatusOr<std::optional<ring::Submission>> entry = source.ring->Pop(source.queue);
    if (entry.ok() && !*entry) break;
    const absl::Status damage = entry.ok() ? Launch(source, **entry) : entry.status();
    if (damage.ok()) continue;
    source.ring->SetFarewell(std::string(damage.message()));
    shutdown(source.channel, SHUT_RDWR);
    return false;
  }
  source.claimed = false;
  return true;
}

absl::Status RingInbox::Launch(const Source& source, const ring::Submission& entry) {
  Session& session = *source.session;
  // Clients that take turns would each find the daemon idle, and all spin.
  const bool only_sender = last_sender_.exchange(&session, std::memory_order_relaxed) == &session;
  const bool core_may_be_free = spare_cores_ >= (only_sender ? 1 : static_cast<int>(client_count_));
  const auto binding = session.Find<Binding>(entry.binding);
  const absl::Status refusal =
      binding.ok() ? (*binding)->Run(entry, core_may_be_free) : binding.status();
  if (refusal.ok()) return absl::OkStatus();

  if (++session.refused_entries > kMostRefusedEntries) {
    return Invalid("more than ", kMostRefusedEntries, " ring entries were refused");
  }
  source.ring->BeginRecord(entry.slot, refusal);
  source.ring->Publish(entry.slot);
  return absl::OkStatus();
}

}  // namespace nnmux
