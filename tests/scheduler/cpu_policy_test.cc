// The scheduler on a real pool. Nothing here depends on how fast the machine is.
#include "daemon/scheduler/cpu_policy.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <thread>

#include "exec/pool.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

class TestJob final : public Job {
 public:
  static constexpr int64_t kEndless = -1;

  TestJob(TimeAccount& client, Priority job_priority, int64_t steps, int64_t tasks,
          int64_t deadline = kNever)
      : ticket_{&client, job_priority, deadline, &cancelled}, steps_left_(steps) {
    priority = job_priority;
    owner = &ticket_;
    step_ = {tasks, [this](const Task&) { ++tasks_run; }};
  }

  Next Advance() override { return steps_left_-- == 0 ? Next() : Next{&step_, &task_}; }
  void Finish(absl::Status status) override { code_ = status.code(); }
  absl::StatusCode Wait() const {
    while (code_ == absl::StatusCode::kUnknown)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    return code_;
  }
  void WaitUntilRunning() const {
    while (tasks_run == 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }

  std::atomic<bool> cancelled = false;
  std::atomic<int64_t> tasks_run = 0;

 private:
  Ticket ticket_;
  int64_t steps_left_;
  Step step_;
  Task task_;
  std::atomic<absl::StatusCode> code_ = absl::StatusCode::kUnknown;
};

using enum absl::StatusCode;

std::unique_ptr<Pool> MakePool(int threads) {
  return Pool::Create({threads}, std::make_unique<CpuPolicy>(threads, nullptr)).value();
}

TEST(CpuPolicy, EndlessJobsOfOneTenantHoldUpNobodyElse) {
  const auto pool = MakePool(1);
  const auto greedy_tenant = std::make_shared<TimeAccount>();
  std::deque<TimeAccount> greedy;
  std::deque<TestJob> endless;
  for (int index = 0; index < 100; ++index) {
    pool->Submit(endless.emplace_back(greedy.emplace_back(greedy_tenant), Priority::kNormal,
                                      TestJob::kEndless, 1));
  }
  endless.front().WaitUntilRunning();
  TimeAccount other(std::make_shared<TimeAccount>());
  for (const Priority priority : {Priority::kRealtime, Priority::kNormal}) {
    TestJob job(other, priority, 100, 3);
    pool->Submit(job);
    EXPECT_EQ(job.Wait(), kOk);
  }
  for (TestJob& job : endless) job.cancelled = true;
  pool->Review();
  for (const TestJob& job : endless) EXPECT_EQ(job.Wait(), kCancelled);
}

TEST(CpuPolicy, EndlessJobsDoNotHoldUpTheSameTenantsOtherClients) {
  const auto pool = MakePool(2);
  const auto tenant = std::make_shared<TimeAccount>();
  std::deque<TimeAccount> clients;
  std::deque<TestJob> endless;
  for (int index = 0; index < 80; ++index) {
    if (index % 10 == 0) clients.emplace_back(tenant);
    pool->Submit(endless.emplace_back(clients.back(), Priority::kNormal, TestJob::kEndless, 1));
  }
  endless[70].WaitUntilRunning();
  TestJob job(clients.emplace_back(tenant), Priority::kNormal, 100, 3);
  pool->Submit(job);
  EXPECT_EQ(job.Wait(), kOk);
  for (TestJob& other : endless) other.cancelled = true;
  pool->Review();
  for (const TestJob& other : endless) EXPECT_EQ(other.Wait(), kCancelled);
}

TEST(CpuPolicy, ADeadlineStopsAJobInTheMiddleOfAStep) {
  const auto pool = MakePool(2);
  TimeAccount client(std::make_shared<TimeAccount>());
  for (const Priority priority : kPriorities) {
    TestJob job(client, priority, TestJob::kEndless, 1 << 30, SteadyNanoseconds() + 5'000'000);
    pool->Submit(job);
    EXPECT_EQ(job.Wait(), kDeadlineExceeded);
    EXPECT_LT(job.tasks_run, 1 << 30);
  }
}

TEST(CpuPolicy, EveryJobEndsOnceUnderRandomDeadlinesAndCancellations) {
  std::mt19937 random(1);
  for (const int threads : {1, 2, 4}) {
    const auto pool = MakePool(threads);
    std::deque<TimeAccount> clients;
    for (int index = 0; index < 5; ++index) clients.emplace_back(std::make_shared<TimeAccount>());
    std::deque<TestJob> jobs;
    std::vector<absl::StatusCode> expected;
    for (int index = 0; index < 400; ++index) {
      const absl::StatusCode fate = std::array{kOk, kCancelled, kDeadlineExceeded}[random() % 3];
      const int64_t deadline =
          fate == kDeadlineExceeded ? SteadyNanoseconds() + random() % 500'000 : kNever;
      // Not background, which a busy test machine would starve.
      pool->Submit(jobs.emplace_back(clients[random() % 5], kPriorities[random() % 2],
                                     fate == kOk ? 20 : TestJob::kEndless, 1 + random() % 4,
                                     deadline));
      expected.push_back(fate);
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 100));
      if (fate != kCancelled) continue;
      jobs.back().cancelled = true;
      pool->Review();
    }
    for (size_t index = 0; index < jobs.size(); ++index)
      EXPECT_EQ(jobs[index].Wait(), expected[index]);
  }
}

}  // namespace
}  // namespace nnmux
