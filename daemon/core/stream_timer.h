#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "exec/semaphore.h"

namespace nnmux {

class Stream;

// Enforces the deadlines of frames that wait in their streams, where no device's scheduler sees
// them. Its thread starts with the first stream, and sleeps unless one is due. Thread-safe.
class StreamTimer {
 public:
  ~StreamTimer();

  void Watch(std::weak_ptr<Stream> stream);
  // Has every stream end its overdue frames at this time, on the steady clock. Takes no lock.
  void WakeAt(int64_t time) {
    if (time < wakes_at_) changed_.Post();
  }

 private:
  void Run();
  std::vector<std::weak_ptr<Stream>> Streams();

  Semaphore changed_;
  std::atomic<int64_t> wakes_at_ = kNever;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Stream>> streams_;
  std::thread thread_;
};

}  // namespace nnmux
