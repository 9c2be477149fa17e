#include "daemon/workers/thread_starter.h"

#include <pthread.h>

namespace nnmux {

ThreadStarter::ThreadStarter() : thread_([this] { Serve(); }) {}

ThreadStarter::~ThreadStarter() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

std::thread ThreadStarter::Start(const char* name, std::function<void()> body) {
  auto named = [name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  };
  std::unique_lock lock(mutex_);
  std::future<std::thread> started =
      orders_.emplace_back([&] { return std::thread(std::move(named)); }).get_future();
  lock.unlock();
  changed_.notify_one();
  return started.get();
}

void ThreadStarter::Serve() {
  pthread_setname_np(pthread_self(), "nnmux-starter");
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || !orders_.empty(); });
    if (orders_.empty()) return;
    orders_.front()();
    orders_.pop_front();
  }
}

}  // namespace nnmux
