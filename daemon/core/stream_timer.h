#pragma once

#include <semaphore.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "exec/job.h"

namespace nnmux {

class Stream;

// Enforces the deadlines of frames that wait in their streams, where no device's scheduler sees
// them. Its thread starts with the first stream, and sleeps unless one is due. Thread-safe.
class StreamTimer {
 public:
  StreamTimer() { sem_init(&changed_, 0, 0); }
  ~StreamTimer();

  void Watch(std::weak_ptr<Stream> stream);
  // Has every stream end its overdue frames at this time, on the steady clock. Takes no lock.
  void WakeAt(int64_t time) {
    if (time < wakes_at_) sem_post(&changed_);
  }

 private:
  void Run();
  std::vector<std::weak_ptr<Stream>> Streams();

  sem_t changed_{};
  std::atomic<int64_t> wakes_at_ = kNever;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Stream>> streams_;
  std::thread thread_;
};

}  // namespace nnmux
