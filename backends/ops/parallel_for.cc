#include "backends/ops/parallel_for.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <thread>

#include "exec/inheriting_mutex.h"
#include "exec/semaphore.h"

namespace nnmux::ops {
namespace {

using Body = absl::FunctionRef<void(int64_t, int)>;

// The thread's number while it is in a loop, else -1.
thread_local int thread_in_loop = -1;

struct Loop {
  // An exception that left it would free what other threads are using.
  void Work(int thread) noexcept {
    thread_in_loop = thread;
    for (int64_t index = next++; index < count; index = next++) body(index, thread);
    thread_in_loop = -1;
  }

  const Body body;
  const int64_t count;
  const int threads;
  std::atomic<int64_t> next = 0;
};

// A helper joins a loop only while it is open, so the caller never waits for one to wake.
class Team {
 public:
  void Run(Loop& loop) {
    const std::lock_guard lock(leading_);
    for (; started_ < loop.threads; ++started_) {
      std::thread(&Team::Help, this, started_).detach();
    }
    open_ = &loop;
    for (int thread = 1; thread < loop.threads; ++thread) {
      if (!helpers_[thread].is_called.exchange(true)) helpers_[thread].wake.Post();
    }
    loop.Work(0);
    open_ = nullptr;
    for (int thread = 1; thread < started_; ++thread) {
      const std::lock_guard finished(helpers_[thread].working);
    }
  }

 private:
  struct Helper {
    Semaphore wake;
    std::atomic<bool> is_called = false;
    InheritingMutex working;
  };

  [[noreturn]] void Help(int thread) {
    Helper& helper = helpers_[thread];
    while (true) {
      helper.wake.Wait();
      helper.is_called = false;
      const std::lock_guard lock(helper.working);
      if (Loop* const loop = open_; loop != nullptr && thread < loop->threads) loop->Work(thread);
    }
  }

  InheritingMutex leading_;
  int started_ = 1;
  std::atomic<Loop*> open_ = nullptr;
  std::array<Helper, kMostThreads> helpers_;
};

}  // namespace

void ParallelFor(Priority priority, int threads, int64_t count, Body body) {
  if (threads <= 1 || count <= 1 || thread_in_loop >= 0) {
    for (int64_t index = 0; index < count; ++index) body(index, std::max(thread_in_loop, 0));
    return;
  }
  static auto* const kTeams = new PerPriority<Team>;
  Loop loop{body, count, static_cast<int>(std::min<int64_t>({threads, count, kMostThreads}))};
  (*kTeams)[priority].Run(loop);
}

}  // namespace nnmux::ops
