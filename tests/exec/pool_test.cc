#include "exec/pool.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/eventfd.h>

#include <deque>
#include <latch>
#include <random>
#include <thread>

#include "base/unique_fd.h"
#include "tests/support/arrival_order_policy.h"

namespace nnmux::testing {
namespace {

// Checks that each task runs once, and that no step starts before the one before has ended.
class CountingJob final : public Job {
 public:
  explicit CountingJob(std::vector<int64_t> task_counts) : task_counts_(std::move(task_counts)) {
    step_.run = [this](const Task& task) {
      ++runs_[task.index];
      if (on_task) on_task();
    };
  }

  Next Advance() override {
    for (const int runs : runs_) EXPECT_EQ(runs, 1);
    if (steps_begun_ == task_counts_.size()) return {};
    step_.tasks = task_counts_[steps_begun_++];
    runs_.assign(step_.tasks, 0);
    return {&step_, &task_};
  }
  void Finish(absl::Status pool_status) override {
    status_ = std::move(pool_status);
    finished_ = true;
  }
  absl::Status Wait() const {
    while (!finished_) std::this_thread::yield();
    return status_;
  }
  bool ran_all_steps() const { return steps_begun_ == task_counts_.size(); }

  std::function<void()> on_task;

 private:
  std::vector<int64_t> task_counts_;
  size_t steps_begun_ = 0;
  std::vector<int> runs_;
  Step step_;
  Task task_;
  absl::Status status_;
  std::atomic<bool> finished_ = false;
};

TEST(Pool, RunsEveryTaskOnceAndStepsInOrder) {
  std::mt19937 random(1);
  for (const int threads : {1, 2, 3, 8}) {
    const auto pool = MakePool(threads);
    std::deque<CountingJob> jobs;
    for (int index = 0; index < 300; ++index) {
      std::vector<int64_t> task_counts(random() % 20);
      for (int64_t& count : task_counts) count = random() % 2 == 0 ? 1 : random() % 30;
      // Not background, which a busy test machine would starve.
      jobs.emplace_back(task_counts).priority = kPriorities[random() % 2];
      pool->Submit(jobs.back());
      if (random() % 4 == 0) jobs.back().Wait().IgnoreError();  // Lets the pool run dry.
    }
    for (const CountingJob& job : jobs) EXPECT_TRUE(job.Wait().ok() && job.ran_all_steps());
  }
}

TEST(Pool, WakesEveryThreadForALoneJob) {
  constexpr int kThreads = 4;
  const auto pool = MakePool(kThreads);
  for (int round = 0; round < 20; ++round) {
    std::this_thread::sleep_for(std::chrono::microseconds(round * 100));
    std::latch all_running(kThreads);
    CountingJob job({kThreads});
    job.on_task = [&] { all_running.arrive_and_wait(); };
    pool->Submit(job);
    EXPECT_TRUE(job.Wait().ok());
  }
}

TEST(Pool, GivesEachOfSeveralJobsAThread) {
  constexpr int kThreads = 3;
  const auto pool = MakePool(kThreads);
  std::latch all_running(kThreads);
  std::deque<CountingJob> jobs;
  for (int index = 0; index < kThreads; ++index) {
    jobs.emplace_back(std::vector<int64_t>{1}).on_task = [&] { all_running.arrive_and_wait(); };
    pool->Submit(jobs.back());
  }
  for (const CountingJob& job : jobs) EXPECT_TRUE(job.Wait().ok());
}

TEST(Pool, FailsAJobWhoseTasksCannotHaveTheirMemory) {
  const auto pool = MakePool(2);
  struct Greedy final : Job {
    Next Advance() override { return {&step, &task, size_t{1} << 60}; }
    void Finish(absl::Status pool_status) override { code = pool_status.code(); }
    Step step{4, [](const Task&) { ADD_FAILURE(); }};
    Task task;
    std::atomic<absl::StatusCode> code = absl::StatusCode::kUnknown;
  } greedy;
  pool->Submit(greedy);
  while (greedy.code == absl::StatusCode::kUnknown) std::this_thread::yield();
  EXPECT_EQ(greedy.code, absl::StatusCode::kResourceExhausted);
  CountingJob next({4});
  pool->Submit(next);
  EXPECT_TRUE(next.Wait().ok() && next.ran_all_steps());
}

TEST(Pool, RunsBackgroundWorkOnlyOnThreadsThatYieldToEveryone) {
  const auto pool = MakePool(2);
  for (const Priority priority : kPriorities) {
    CountingJob job({4, 1});
    job.priority = priority;
    job.on_task = [&] {
      EXPECT_EQ(sched_getscheduler(0) == SCHED_IDLE, priority == Priority::kBackground);
    };
    pool->Submit(job);
    EXPECT_TRUE(job.Wait().ok() && job.ran_all_steps());
  }
}

TEST(Pool, UrgentWorkNeedsNothingThatLessUrgentThreadsHold) {
  for (const auto& [urgent, other] : {std::pair(Priority::kRealtime, Priority::kNormal),
                                      std::pair(Priority::kNormal, Priority::kBackground)}) {
    const auto pool = MakePool(1);
    std::latch holding(1);
    std::latch released(1);
    CountingJob stuck({1});
    stuck.priority = other;
    stuck.on_task = [&] {
      holding.count_down();
      released.wait();
    };
    pool->Submit(stuck);
    holding.wait();
    CountingJob job({3, 1, 5});
    job.priority = urgent;
    pool->Submit(job);
    EXPECT_TRUE(job.Wait().ok() && job.ran_all_steps());
    released.count_down();
    EXPECT_TRUE(stuck.Wait().ok());
  }
}

TEST(Pool, LessUrgentWorkStandsDownBetweenTasks) {
  const auto pool = MakePool(1);
  CountingJob urgent({50, 50});
  urgent.priority = Priority::kRealtime;
  CountingJob other({100});
  std::atomic<int> other_tasks = 0;
  other.on_task = [&] {
    if (++other_tasks == 10) pool->Submit(urgent);
  };
  urgent.on_task = [&] { EXPECT_EQ(other_tasks, 10); };
  pool->Submit(other);
  EXPECT_TRUE(other.Wait().ok() && other.ran_all_steps());
  EXPECT_TRUE(urgent.Wait().ok());
}

// A ring of one entry, whose sender rings only when told that nobody polls.
struct OneEntryInbox final : Inbox {
  void Poll(Priority /*thread_class*/, int /*doorbell*/) override {
    if (Job* job = entry.exchange(nullptr)) pool.load()->Submit(*job);
  }
  void SetPolling(bool now_polling) override { polling = now_polling; }
  void Send(Job& job) {
    entry = &job;
    if (!polling) eventfd_write(doorbell.get(), 1);
  }

  std::atomic<Pool*> pool = nullptr;
  std::atomic<Job*> entry = nullptr;
  std::atomic<bool> polling = false;
  UniqueFd doorbell{eventfd(0, EFD_CLOEXEC)};
};

TEST(Pool, NeverMissesARequestWhileFallingAsleep) {
  std::mt19937 random(2);
  for (const int threads : {1, 2}) {
    OneEntryInbox inbox;
    const auto pool = MakePool(threads, &inbox);
    inbox.pool = pool.get();
    ASSERT_TRUE(pool->AddDoorbell(inbox.doorbell.get()).ok());
    for (int round = 0; round < 1000; ++round) {
      CountingJob job({1, 2});
      inbox.Send(job);
      ASSERT_TRUE(job.Wait().ok());
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 200));
    }
  }
}

TEST(Pool, RefusesAThreadCountOutOfRange) {
  EXPECT_EQ(Pool::Create({0}, std::make_unique<ArrivalOrderPolicy>()).status().message(),
            "0 threads were asked for, expected 1 to 64");
}

}  // namespace
}  // namespace nnmux::testing
