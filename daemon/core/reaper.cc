#include "daemon/core/reaper.h"

#include <malloc.h>
#include <pthread.h>

#include <future>
#include <utility>

#include "daemon/core/impatience.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// A trim can hold the heap's locks for milliseconds, so a burst of releases gets only one.
constexpr int64_t kQuietBeforeTrim = 100'000'000;
// A burst may never end.
constexpr int64_t kLongestWithoutTrim = 1'000'000'000;

}  // namespace

Reaper::Reaper() {
  thread_ = std::thread([this] { Run(); });
}

Reaper::~Reaper() {
  stopping_ = true;
  news_.Post();
  thread_.join();
  DestroyAll();
}

void Reaper::Push(Bag* bag) {
  bag->next = newest_;
  while (!newest_.compare_exchange_weak(bag->next, bag)) {
  }
  news_.Post();
}

void Reaper::Flush() {
  auto marker = std::make_shared<std::promise<void>>();
  const std::future<void> destroyed = marker->get_future();
  Drop(std::move(marker));
  destroyed.wait();
}

void Reaper::DestroyAll() {
  while (Bag* bag = newest_.exchange(nullptr)) {
    const NoLingering no_lingering;  // A binding has sockets.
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
    news_.Wait();
    const int64_t latest = SteadyNanoseconds() + kLongestWithoutTrim;
    int64_t now = 0;
    do {
      DestroyAll();
      now = SteadyNanoseconds();
    } while (!stopping_ && now < latest && news_.Wait(now + kQuietBeforeTrim));
    malloc_trim(0);
  }
}

}  // namespace nnmux
