#include "daemon/core/stream_timer.h"

#include <pthread.h>

#include "daemon/core/stream.h"

namespace nnmux {

StreamTimer::~StreamTimer() {
  stopping_ = true;
  changed_.Post();
  if (thread_.joinable()) thread_.join();
}

void StreamTimer::Watch(std::weak_ptr<Stream> stream) {
  const std::lock_guard lock(mutex_);
  std::erase_if(streams_, [](const auto& other) { return other.expired(); });
  streams_.push_back(std::move(stream));
  if (!thread_.joinable()) thread_ = std::thread([this] { Run(); });
}

std::vector<std::weak_ptr<Stream>> StreamTimer::Streams() {
  const std::lock_guard lock(mutex_);
  return streams_;
}

void StreamTimer::Run() {
  pthread_setname_np(pthread_self(), "nnmux-streams");
  while (!stopping_) {
    wakes_at_ = kNever;  // So a frame that this round misses brings on another.
    int64_t next = kNever;
    for (const std::weak_ptr<Stream>& watched : Streams()) {
      if (const auto stream = watched.lock()) next = std::min(next, stream->EndOverdueFrames());
    }
    wakes_at_ = next;
    changed_.Wait(next);
    // One round serves all the news so far.
    while (changed_.Wait(/*deadline=*/0)) {
    }
  }
}

}  // namespace nnmux
