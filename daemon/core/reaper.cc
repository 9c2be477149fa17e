#include "daemon/core/reaper.h"

#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include <ctime>
#include <future>
#include <utility>

namespace nnmux {
namespace {

// A trim can hold the heap's locks for milliseconds, so a burst of releases gets only one.
constexpr int64_t kQuietBeforeTrim = 100'000'000;
constexpr int64_t kSecond = 1'000'000'000;

timespec FromNow(int64_t nanoseconds) {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  nanoseconds += now.tv_nsec;
  return {now.tv_sec + nanoseconds / kSecond, nanoseconds % kSecond};
}

}  // namespace

Reaper::Reaper() {
  sem_init(&news_, 0, 0);
  thread_ = std::thread([this] { Run(); });
}

Reaper::~Reaper() {
  stopping_ = true;
  sem_post(&news_);
  thread_.join();
  DestroyAll();
  sem_destroy(&news_);
}

void Reaper::Push(Bag* bag) {
  bag->next = newest_;
  while (!newest_.compare_exchange_weak(bag->next, bag)) {
  }
  sem_post(&news_);
}

void Reaper::Flush() {
  auto marker = std::make_shared<std::promise<void>>();
  const std::future<void> destroyed = marker->get_future();
  Drop(std::move(marker));
  destroyed.wait();
}

void Reaper::DestroyAll() {
  while (Bag* bag = newest_.exchange(nullptr)) {
    Bag* oldest = nullptr;
    while (bag != nullptr) {
      Bag* const older = std::exchange(bag->next, oldest);
      oldest = std::exchange(bag, older);
    }
    while (oldest != nullptr) delete std::exchange(oldest, oldest->next);
  }
}

void Reaper::Run() {
  pthread_setname_np(pthread_self(), "nnmux-reaper");
  while (!stopping_) {
    TEMP_FAILURE_RETRY(sem_wait(&news_));
    timespec quiet = {};
    do {
      DestroyAll();
      quiet = FromNow(kQuietBeforeTrim);
    } while (!stopping_ && TEMP_FAILURE_RETRY(sem_clockwait(&news_, CLOCK_MONOTONIC, &quiet)) == 0);
    malloc_trim(0);
  }
}

}  // namespace nnmux
