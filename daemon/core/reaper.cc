#include "daemon/core/reaper.h"

#include <malloc.h>
#include <pthread.h>

#include <utility>

namespace nnmux {
namespace {

// A trim can hold the heap's locks for milliseconds, so a burst of releases gets only one.
constexpr std::chrono::milliseconds kQuietBeforeTrim(100);

}  // namespace

Reaper::Reaper() : thread_([this] { Run(); }) {}

Reaper::~Reaper() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Reaper::Drop(std::shared_ptr<const void> garbage) {
  const std::lock_guard lock(mutex_);
  garbage_.push_back(std::move(garbage));
  ++dropped_;
  changed_.notify_all();
}

void Reaper::Flush() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this, target = dropped_] { return destroyed_ >= target; });
}

void Reaper::Run() {
  pthread_setname_np(pthread_self(), "nnmux-reaper");
  const auto has_news = [this] { return stopping_ || !garbage_.empty(); };
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, has_news);
    if (garbage_.empty()) return;
    std::vector<std::shared_ptr<const void>> batch = std::exchange(garbage_, {});
    const uint64_t count = dropped_;
    lock.unlock();
    batch.clear();
    lock.lock();
    destroyed_ = count;
    changed_.notify_all();
    if (changed_.wait_for(lock, kQuietBeforeTrim, has_news)) continue;
    lock.unlock();
    malloc_trim(0);
    lock.lock();
  }
}

}  // namespace nnmux
