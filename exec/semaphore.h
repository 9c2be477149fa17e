#pragma once

#include <semaphore.h>

#include <cerrno>
#include <cstdint>

#include "exec/job.h"

namespace nnmux {

// Wakes a thread without taking a lock, as a condition variable does: realtime threads post too.
class Semaphore {
 public:
  Semaphore() { sem_init(&semaphore_, /*pshared=*/0, 0); }
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;
  ~Semaphore() { sem_destroy(&semaphore_); }

  void Post() { sem_post(&semaphore_); }

  // False if `deadline`, in nanoseconds on the steady clock, came first.
  bool Wait(int64_t deadline = kNever) {
    constexpr int64_t kSecond = 1'000'000'000;
    const timespec until{deadline / kSecond, deadline % kSecond};
    while ((deadline == kNever ? sem_wait(&semaphore_)
                               : sem_clockwait(&semaphore_, CLOCK_MONOTONIC, &until)) != 0) {
      if (errno != EINTR) return false;
    }
    return true;
  }

 private:
  sem_t semaphore_{};
};

}  // namespace nnmux
