#include "daemon/oip/sequences.h"

#include <pthread.h>

#include <algorithm>

namespace nnmux::oip {
namespace {

// Each look goes through them all, so those that fall due close together share one.
constexpr std::chrono::milliseconds kShortestSleep(50);

}  // namespace

Sequences::~Sequences() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Sequences::Start(const Key& key, std::shared_ptr<const Sequence> sequence) {
  const Clock::time_point due = Clock::now() + sequence->idle_timeout;
  const std::lock_guard lock(mutex_);
  if (!thread_.joinable()) thread_ = std::thread([this] { ForgetIdleOnes(); });
  Entry& entry = entries_[key];
  entry.sequence.swap(sequence);  // The old one goes after the lock.
  entry.due = due;
  if (due < wakes_at_) changed_.notify_one();
}

std::shared_ptr<const Sequence> Sequences::Find(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : found->second.sequence;
}

void Sequences::Touch(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return;
  found->second.due = Clock::now() + found->second.sequence->idle_timeout;
}

void Sequences::End(const Key& key, const Sequence& sequence) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  if (found != entries_.end() && found->second.sequence.get() == &sequence) entries_.erase(found);
}

void Sequences::ForgetIdleOnes() {
  pthread_setname_np(pthread_self(), "nnmux-sequences");
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const Clock::time_point now = Clock::now();
    wakes_at_ = Clock::time_point::max();
    for (auto next = entries_.begin(); next != entries_.end();) {
      Entry& entry = next->second;
      if (entry.sequence.use_count() > 1) entry.due = now + entry.sequence->idle_timeout;
      if (entry.due <= now) {
        reaper_.Drop(std::move(entry.sequence));
        next = entries_.erase(next);
      } else {
        wakes_at_ = std::min(wakes_at_, std::max(entry.due, now + kShortestSleep));
        ++next;
      }
    }
    if (entries_.empty()) {
      changed_.wait(lock);
    } else {
      changed_.wait_until(lock, wakes_at_);
    }
  }
}

}  // namespace nnmux::oip
