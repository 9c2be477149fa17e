#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace nnmux {

// Starts threads that have the scheduling policy of whoever made this. A thread inherits its
// creator's, and without privileges cannot leave SCHED_IDLE or lower its nice value. Thread-safe.
class ThreadStarter {
 public:
  ThreadStarter();
  ~ThreadStarter();

  // `name` is a literal of at most 15 characters. Throws as std::thread does.
  std::thread Start(const char* name, std::function<void()> body);

 private:
  void Serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::packaged_task<std::thread()>> orders_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace nnmux
