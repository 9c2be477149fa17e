#include "daemon/core/side_threads.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>

#include <filesystem>
#include <future>

#include "exec/thread_priority.h"
#include "tests/daemon/process.h"

namespace nnmux::testing {
namespace {

std::shared_ptr<TimeAccount> NewAccount(std::shared_ptr<TimeAccount> tenant = nullptr) {
  return std::make_shared<TimeAccount>(std::move(tenant));
}

int64_t CountThreads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

class SideThreadsTest : public ::testing::Test {
 protected:
  void PostLongWork(const std::shared_ptr<TimeAccount>& payer, int count) {
    for (int index = 0; index < count; ++index) threads_.Post(payer, [this] { Block(); });
  }
  void Block() {
    ++begun_;
    std::shared_future(released_).wait();
  }
  void Release() {
    release_.set_value();
    threads_.Drain();
  }

  std::atomic<int> begun_ = 0;
  std::promise<void> release_;
  const std::shared_future<void> released_ = release_.get_future();
  SideThreads threads_;
};

TEST_F(SideThreadsTest, HaveTheirOwnPriorityWhoeverPosts) {
  const int nice = getpriority(PRIO_PROCESS, 0);
  PostLongWork(nullptr, 1);
  std::async(std::launch::async, [&] {
    ASSERT_TRUE(SetThreadPriority(Priority::kBackground, 0).ok());
    threads_.Run(nullptr, [&] {
      EXPECT_EQ(sched_getscheduler(0), SCHED_BATCH);
      EXPECT_EQ(getpriority(PRIO_PROCESS, 0), std::min(nice + 10, 19));
    });
  }).get();
  Release();
}

TEST_F(SideThreadsTest, OnePayerCannotHoldUpAnotherAndTheyEndWhenIdle) {
  const int64_t at_first = CountThreads();
  const auto greedy = NewAccount();
  PostLongWork(NewAccount(greedy), 100);
  threads_.Run(NewAccount(greedy), [] {});
  EXPECT_TRUE(Eventually([&] { return begun_ == 4; }));

  for (int client = 0; client < 100; ++client) PostLongWork(NewAccount(greedy), 1);
  threads_.Run(NewAccount(NewAccount()), [] {});
  EXPECT_TRUE(Eventually([&] { return begun_ == 16; }));

  for (int tenant = 0; tenant < 100; ++tenant) PostLongWork(NewAccount(NewAccount()), 1);
  EXPECT_TRUE(Eventually([&] { return begun_ == 64; }));
  EXPECT_LE(CountThreads(), at_first + 70);
  Release();
  EXPECT_EQ(begun_, 300);
  EXPECT_TRUE(Eventually([&] { return CountThreads() == at_first; }));
}

TEST_F(SideThreadsTest, WaitingOnAClientUsesUpNoShare) {
  const auto payer = NewAccount(NewAccount());
  for (int count = 0; count < 20; ++count) {
    threads_.Post(payer, [this] { threads_.WhileWaiting([this] { Block(); }); });
  }
  EXPECT_TRUE(Eventually([&] { return begun_ == 20; }));
  Release();
}

TEST_F(SideThreadsTest, RunNestsAndPassesOnExceptions) {
  const auto nested = [&] { threads_.Run(nullptr, [] { throw std::bad_alloc(); }); };
  EXPECT_THROW(threads_.Run(nullptr, nested), std::bad_alloc);
}

// Of two clients that flood a device, the one that has had work done on the side gets less.
TEST_F(SideThreadsTest, TheirTimeComesOutOfThePayersShare) {
  constexpr int64_t kMillisecond = 1'000'000;
  const auto tenant = NewAccount();
  const auto loader = NewAccount(tenant);
  const auto other = NewAccount(tenant);
  threads_.Run(loader, [] {
    for (const std::clock_t end = std::clock() + CLOCKS_PER_SEC / 20; std::clock() < end;) {
    }
  });
  threads_.Drain();

  Scheduler scheduler(1);
  Ticket tickets[] = {{.client = loader.get()}, {.client = other.get()}};
  for (Ticket& ticket : tickets) scheduler.Add(ticket, 0);
  for (int64_t now = 0; now < 300 * kMillisecond; now += kMillisecond) {
    const auto any = [](const Ticket&) { return std::optional<int64_t>(0); };
    scheduler.Charge(*scheduler.Pick(Priority::kNormal, now, any).ticket, kMillisecond, now);
  }
  EXPECT_GT(tickets[1].busy - tickets[0].busy, 40 * kMillisecond);
  for (Ticket& ticket : tickets) scheduler.Remove(ticket);
}

}  // namespace
}  // namespace nnmux::testing
