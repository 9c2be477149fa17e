#include "daemon/service/watchdog.h"

#include <gtest/gtest.h>

#include <deque>
#include <thread>

#include "daemon/scheduler/cpu_policy.h"

namespace nnmux {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeout = 40ms;

// A request of a tenant of its own, which runs `task` over and over until it is stopped.
class Endless final : public Job {
 public:
  Endless(Pool& pool, Priority level, std::function<void(const std::atomic<bool>& stop)> task)
      : step_{.run = [this, task = std::move(task)](const Task&) { task(stop_); }} {
    priority = ticket_.priority = level;
    owner = &ticket_;
    pool.Submit(*this);
  }
  ~Endless() {
    Stop();
    while (!finished_) std::this_thread::sleep_for(1ms);
  }

  void Stop() { stop_ = true; }

 private:
  Next Advance() override { return stop_ ? Next() : Next{&step_, &task_}; }
  void Finish(absl::Status /*pool_status*/) override { finished_ = true; }

  TimeAccount account_{std::make_shared<TimeAccount>()};
  Ticket ticket_{.client = &account_};
  const Step step_;
  const Task task_;
  std::atomic<bool> stop_ = false;
  std::atomic<bool> finished_ = false;
};

class WatchdogTest : public testing::Test {
 protected:
  explicit WatchdogTest(int threads = 1)
      : pool_(*Pool::Create({threads}, std::make_unique<CpuPolicy>(threads, nullptr))) {}

  // Runs the loop until the watchdog has been fed ten times, or for `limit`.
  int CountFeeds(std::chrono::milliseconds limit = 60s) {
    feeds_ = 0;
    const EventLoop::Watch deadline = loop_->Every(limit, [&] { loop_->Stop(); });
    loop_->Run();
    return feeds_;
  }

  // A request whose task does not return.
  std::unique_ptr<Endless> Hang(Priority priority) {
    auto job = std::make_unique<Endless>(*pool_, priority, [&](const std::atomic<bool>& stop) {
      for (hanging_ = true; !stop;) std::this_thread::sleep_for(1ms);
    });
    while (!hanging_.exchange(false)) std::this_thread::sleep_for(1ms);
    return job;
  }

  const std::unique_ptr<Pool> pool_;

 private:
  const std::unique_ptr<EventLoop> loop_ = *EventLoop::Create();
  std::atomic<bool> hanging_ = false;
  int feeds_ = 0;
  Watchdog watchdog_{*loop_, *pool_, kTimeout, [this] {
                       if (++feeds_ == 10) loop_->Stop();
                     }};
};

TEST_F(WatchdogTest, IsFedWhileIdle) { EXPECT_EQ(CountFeeds(), 10); }

TEST_F(WatchdogTest, IsFedWhileEndlessRequestsFillEverySlot) {
  std::deque<Endless> jobs;
  for (int i = 0; i < 100; ++i) {
    jobs.emplace_back(*pool_, i < 2 ? Priority::kRealtime : Priority::kNormal,
                      [](const auto&) { std::this_thread::sleep_for(100us); });
  }
  EXPECT_EQ(CountFeeds(), 10);
  for (Endless& job : jobs) job.Stop();  // Some wait for the others' slots.
}

TEST_F(WatchdogTest, IsFedWhileABackgroundThreadGetsNowhere) {
  const std::unique_ptr<Endless> starved = Hang(Priority::kBackground);
  EXPECT_EQ(CountFeeds(), 10);
}

TEST_F(WatchdogTest, StarvesWhileThePoolHangs) {
  std::unique_ptr<Endless> hung = Hang(Priority::kNormal);
  EXPECT_EQ(CountFeeds(10 * kTimeout), 1);  // The first comes before any probe.
  hung.reset();
  EXPECT_EQ(CountFeeds(), 10);
}

struct WatchdogOfThreeThreads : WatchdogTest {
  WatchdogOfThreeThreads() : WatchdogTest(3) {}
};

TEST_F(WatchdogOfThreeThreads, StarvesWhileOneHangs) {
  for (const Priority priority : {Priority::kRealtime, Priority::kNormal}) {
    std::unique_ptr<Endless> hung = Hang(priority);
    std::this_thread::sleep_for(kTimeout);
    EXPECT_EQ(CountFeeds(5 * kTimeout), 0);
    hung.reset();
    EXPECT_EQ(CountFeeds(), 10);
  }
}

}  // namespace
}  // namespace nnmux
