#include "daemon/core/side_threads.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <future>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "daemon/core/delegated_time.h"
#include "exec/inheriting_mutex.h"
#include "exec/semaphore.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// Beside a busy thread, the kernel gives such a one a tenth of the core. Under SCHED_IDLE it would
// get 0.3%, and a load would take minutes.
constexpr int kNicerBy = 10;

// It takes four clients to fill a tenant's share, and four tenants to fill them all.
constexpr int kMostPerClient = 4;
constexpr int kMostPerTenant = 16;
constexpr int kMostInAll = 64;

// Bridges the gaps in a burst of loads or new shapes.
constexpr int64_t kLingerNs = 1'000'000'000;

int64_t ChargeableNanoseconds() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec + delegated_nanoseconds;
}

}  // namespace

// One thread is always on standby, and starts another when it takes work. So a poster, which may be
// a realtime thread, never starts one.
class SideThreads::Impl {
 public:
  Impl() { StartThread(); }

  ~Impl() {
    Drain();
    std::unique_lock lock(mutex_);
    stopping_ = true;
    for (size_t count = 0; count < threads_.size(); ++count) news_.Post();
    quiet_.wait(lock, [this] { return threads_.empty(); });
    lock.unlock();
    last_ended_.join();
  }

  void Post(std::shared_ptr<TimeAccount> payer, std::function<void()> work) {
    {
      const std::lock_guard lock(mutex_);
      std::deque<Work>& queue = queues_[payer.get()];
      queue.push_back({std::move(payer), std::move(work), next_order_++});
      ++unfinished_;
    }
    news_.Post();
  }

  void Drain() {
    std::unique_lock lock(mutex_);
    quiet_.wait(lock, [this] { return unfinished_ == 0; });
  }

  void WhileWaiting(const std::function<void()>& wait) {
    if (!IsSideThread()) return wait();
    const auto count = [this](int change) {
      const std::lock_guard lock(mutex_);
      Count(current_->payer.get(), change);
    };
    count(-1);
    news_.Post();
    const absl::Cleanup count_again = [&] { count(+1); };
    wait();
  }

  static bool IsSideThread() { return current_ != nullptr; }

 private:
  struct Work {
    std::shared_ptr<TimeAccount> payer;
    std::function<void()> run;
    uint64_t order;
  };

  void StartThread() {
    // Creating a thread takes too long to do with the lock that posters need.
    std::list<std::thread> added(1);
    std::promise<void> listed;
    added.front() = std::thread([this, self = added.begin(), go = listed.get_future()] {
      go.wait();
      Serve(self);
    });
    const std::lock_guard lock(mutex_);
    threads_.splice(threads_.end(), added);
    ++idle_;
    listed.set_value();
  }

  void Serve(std::list<std::thread>::iterator self) {
    pthread_setname_np(pthread_self(), "nnmux-side");
    // A SCHED_BATCH thread does not preempt another when it wakes.
    const sched_param none{};
    sched_setscheduler(0, SCHED_BATCH, &none);
    setpriority(PRIO_PROCESS, gettid(), nice_);

    std::unique_lock lock(mutex_);
    for (bool lingered = false; !stopping_;) {
      if (std::optional<Work> work = Take()) {
        Perform(*work, lock);
        lingered = false;
        continue;
      }
      if (lingered && idle_ > 1) break;
      const int64_t deadline = idle_ > 1 ? SteadyNanoseconds() + kLingerNs : kNever;
      lock.unlock();
      lingered = !news_.Wait(deadline);
      lock.lock();
    }
    --idle_;
    std::thread previous = std::exchange(last_ended_, std::move(*self));
    threads_.erase(self);
    quiet_.notify_all();
    lock.unlock();
    if (previous.joinable()) previous.join();
  }

  void Perform(Work& work, std::unique_lock<InheritingMutex>& lock) {
    Count(work.payer.get(), +1);
    const bool was_last = --idle_ == 0;
    lock.unlock();
    try {
      if (was_last) StartThread();
    } catch (const std::system_error&) {  // Other work waits for the threads that there are.
    }
    current_ = &work;
    RunHere(work.payer.get(), work.run);
    work.run = nullptr;
    current_ = nullptr;
    lock.lock();
    Count(work.payer.get(), -1);
    ++idle_;
    if (--unfinished_ == 0) quiet_.notify_all();
  }

  // The oldest work of those payers who are within their limits.
  std::optional<Work> Take() {
    if (running_in_all_ >= kMostInAll) return std::nullopt;
    auto best = queues_.end();
    for (auto queue = queues_.begin(); queue != queues_.end(); ++queue) {
      const TimeAccount* payer = queue->first;
      if (Running(payer) >= kMostPerClient) continue;
      if (TenantOf(payer) != nullptr && Running(TenantOf(payer)) >= kMostPerTenant) continue;
      if (best == queues_.end() || queue->second.front().order < best->second.front().order) {
        best = queue;
      }
    }
    if (best == queues_.end()) return std::nullopt;
    Work work = std::move(best->second.front());
    best->second.pop_front();
    if (best->second.empty()) queues_.erase(best);
    return work;
  }

  static const TimeAccount* TenantOf(const TimeAccount* payer) {
    return payer != nullptr ? payer->tenant() : nullptr;
  }

  int Running(const TimeAccount* account) const {
    const auto found = running_.find(account);
    return found == running_.end() ? 0 : found->second;
  }

  void Count(const TimeAccount* payer, int change) {
    const auto add = [&](const TimeAccount* account) {
      if ((running_[account] += change) == 0) running_.erase(account);
    };
    running_in_all_ += change;
    add(payer);
    if (TenantOf(payer) != nullptr) add(TenantOf(payer));
  }

  static inline thread_local const Work* current_ = nullptr;

  const int nice_ = getpriority(PRIO_PROCESS, 0) + kNicerBy;
  Semaphore news_;
  InheritingMutex mutex_;
  std::condition_variable_any quiet_;
  std::map<const TimeAccount*, std::deque<Work>> queues_;  // None is empty.
  std::map<const TimeAccount*, int> running_;              // For clients and for tenants.
  int running_in_all_ = 0;
  size_t unfinished_ = 0;
  uint64_t next_order_ = 0;
  std::list<std::thread> threads_;
  std::thread last_ended_;  // Each thread that ends joins the one before.
  int idle_ = 0;
  bool stopping_ = false;
};

SideThreads::SideThreads() : impl_(std::make_unique<Impl>()) {}

SideThreads::~SideThreads() = default;

void SideThreads::Post(std::shared_ptr<TimeAccount> payer, std::function<void()> work) {
  impl_->Post(std::move(payer), std::move(work));
}

void SideThreads::Run(std::shared_ptr<TimeAccount> payer, const std::function<void()>& work) {
  if (Impl::IsSideThread()) return work();
  const auto task = std::make_shared<std::packaged_task<void()>>(std::cref(work));
  std::future<void> done = task->get_future();
  Post(std::move(payer), [task] { (*task)(); });
  done.get();
}

void SideThreads::Drain() { impl_->Drain(); }

void SideThreads::WhileWaiting(const std::function<void()>& wait) { impl_->WhileWaiting(wait); }

void SideThreads::RunHere(TimeAccount* payer, const std::function<void()>& work) {
  const int64_t begin = ChargeableNanoseconds();
  work();
  if (payer != nullptr) payer->AddDebt(ChargeableNanoseconds() - begin);
}

}  // namespace nnmux
