#pragma once

#include <pthread.h>

namespace nnmux {

// A mutex whose holder runs at the priority of a real-time thread that waits for it. For locks that
// realtime work shares with threads that other processes can starve.
class InheritingMutex {
 public:
  InheritingMutex() {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&mutex_, &attributes);
    pthread_mutexattr_destroy(&attributes);
  }
  InheritingMutex(const InheritingMutex&) = delete;
  InheritingMutex& operator=(const InheritingMutex&) = delete;
  ~InheritingMutex() { pthread_mutex_destroy(&mutex_); }

  void lock() {
    // It is held for well under a microsecond, and a contended lock costs two context switches.
    constexpr int kTries = 200;
    for (int attempt = 0; attempt < kTries; ++attempt) {
      if (pthread_mutex_trylock(&mutex_) == 0) return;
    }
    pthread_mutex_lock(&mutex_);
  }
  void unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t mutex_{};
};

}  // namespace nnmux
