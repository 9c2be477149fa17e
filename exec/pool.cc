#include "exec/pool.h"

#include <pthread.h>

#include <algorithm>
#include <deque>
#include <mutex>

#include "exec/sleepers.h"
#include "exec/slot.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// A job that starts this soon after the last one ended is part of a burst, in which spinning saves
// a wake-up for each call. It allows for both sides having slept.
constexpr int64_t kBackToBackGap = 200'000;
// A sleeping thread keeps no more task memory than this.
constexpr size_t kMostIdleLocalBytes = size_t{1} << 20;

// True on a pool thread that will look for a job before it runs another task.
thread_local bool between_jobs = false;

}  // namespace

class Pool::Impl {
 public:
  Impl(int threads, std::unique_ptr<Policy> policy, Inbox* inbox,
       std::unique_ptr<Sleepers> sleepers)
      : policy_(std::move(policy)), inbox_(inbox), sleepers_(std::move(sleepers)) {
    for (int index = 0; index < threads; ++index) slots_.emplace_back(threads);
    if (inbox_ != nullptr) inbox_->SetPolling(true);
    for (int index = 0; index < threads; ++index) {
      threads_.emplace_back([this, index] { RunThread(index); });
    }
  }

  ~Impl() {
    stopping_ = true;
    sleepers_->WakeOne();
    for (std::thread& thread : threads_) thread.join();
  }

  void Submit(Job& job) {
    {
      const std::lock_guard lock(mutex_);
      job.slot_ = nullptr;
      policy_->Add(job);
      ++waiting_;
      ++epoch_;
    }
    if (!between_jobs) sleepers_->WakeOne();
  }

  Sleepers& sleepers() { return *sleepers_; }
  int threads() const { return static_cast<int>(slots_.size()); }

 private:
  struct Thread {
    int index = 0;
    Slot* slot = nullptr;  // Where it may go on claiming while `epoch` is current.
    uint64_t epoch = 0;
    AlignedBytes local;
    Spinner spinner;
  };

  void RunThread(int index) {
    pthread_setname_np(pthread_self(), Cat("nnmux-cpu-", index).c_str());
    Thread self{index};
    between_jobs = true;
    while (!stopping_) {
      if (FindAndRunTasks(self)) {
        self.spinner.Reset();
        continue;
      }
      Poll();
      if (!HasWork() && !self.spinner.Wait(Expectation())) Sleep(self);
    }
    sleepers_->WakeOne();  // Passes the stop on.
  }

  bool FindAndRunTasks(Thread& self) {
    if (self.slot != nullptr && !MustPickAgain(self) && RunTasks(self)) return true;
    // Its own job's next step needs no new decision, and so no lock.
    if (!HasWork(/*ignored=*/MustPickAgain(self) ? nullptr : self.slot)) return false;
    const bool starting = Pick(self);
    if (HasWork(/*ignored=*/self.slot)) sleepers_->WakeOne();
    if (!starting) return self.slot != nullptr && RunTasks(self, /*just_picked=*/true);
    between_jobs = false;
    Advance(self);
    between_jobs = true;
    return true;
  }

  // Asks the policy. Returns true if the answer is a new job, which this thread must then advance.
  bool Pick(Thread& self) {
    const std::lock_guard lock(mutex_);
    Leave(self);
    self.epoch = epoch_;
    Job* job = policy_->Pick(/*may_start=*/started_ < threads());
    if (job == nullptr) return false;
    const bool starting = !job->started();
    if (starting) {
      job->slot_ = &*std::find_if(slots_.begin(), slots_.end(),
                                  [](const Slot& slot) { return slot.job == nullptr; });
      job->slot_->job = job;
      job->slot_->starved = false;
      --waiting_;
      ++started_;
      back_to_back_ = SteadyNanoseconds() - last_finish_ < kBackToBackGap;
    }
    self.slot = job->slot_;
    ++self.slot->thread_count;
    return starting;
  }

  // Needs the lock.
  static void Leave(Thread& self) {
    if (self.slot != nullptr) --std::exchange(self.slot, nullptr)->thread_count;
  }

  // Runs this thread's lane, or else one stolen task. Returns false if there was nothing to claim.
  bool RunTasks(Thread& self, bool just_picked = false) {
    Slot& slot = *self.slot;
    std::optional<int64_t> task = slot.ClaimOwn(self.index);
    if (!task) task = slot.Steal(self.index);
    if (!task) return false;
    // A step wakes one thread, and each that joins wakes the next.
    if (just_picked && slot.HasUnclaimedTasks()) sleepers_->WakeOne();
    between_jobs = false;
    int64_t finished = 0;
    for (; task; task = MustPickAgain(self) ? std::nullopt : slot.ClaimOwn(self.index)) {
      RunTask(self, slot.next(), *task);
      ++finished;
    }
    if (slot.ReportFinished(finished)) Advance(self);
    between_jobs = true;
    return true;
  }

  // Takes the job to a step that threads can share, or to its end. Steps of one task run right
  // here, with no traffic between cores.
  void Advance(Thread& self) {
    Slot& slot = *self.slot;
    while (!slot.starved) {
      const Job::Next next = slot.job->Advance();
      if (next.step == nullptr) break;
      if (next.step->tasks == 0) continue;
      if (next.step->tasks == 1 && !MustPickAgain(self)) {
        RunTask(self, next, 0);
        continue;
      }
      slot.Publish(next, self.index);
      if (next.step->tasks > 1) sleepers_->WakeOne();
      return;
    }
    Finish(self);
  }

  void RunTask(Thread& self, const Job::Next& next, int64_t index) {
    if (next.local_bytes > self.local.size()) {
      absl::StatusOr<AlignedBytes> larger = AlignedBytes::Allocate(next.local_bytes);
      if (!larger.ok()) {
        self.slot->starved = true;
        return;
      }
      self.local = *std::move(larger);
    }
    Task task = *next.task;
    task.index = index;
    task.thread_memory = self.local.data();
    next.step->run(task);
    Poll();
  }

  void Finish(Thread& self) {
    Job& job = *self.slot->job;
    absl::Status status =
        self.slot->starved ? OverLimit("out of memory for a task") : absl::OkStatus();
    {
      const std::lock_guard lock(mutex_);
      policy_->Remove(job);
      job.slot_ = nullptr;
      self.slot->job = nullptr;
      Leave(self);
      --started_;
      ++epoch_;
      last_finish_ = SteadyNanoseconds();
    }
    between_jobs = true;
    job.Finish(std::move(status));
  }

  void Sleep(Thread& self) {
    if (self.slot != nullptr) {
      const std::lock_guard lock(mutex_);
      Leave(self);
    }
    if (started_ == 0 && self.local.size() > kMostIdleLocalBytes) self.local = {};
    sleepers_->Sleep([this] { return stopping_ || HasWork(); });
    self.spinner.Reset();
  }

  void Poll() {
    if (inbox_ != nullptr) inbox_->Poll(/*rung=*/false);
  }

  bool MustPickAgain(const Thread& self) const { return self.epoch != epoch_; }

  bool HasWork(const Slot* ignored = nullptr) const {
    if (waiting_ > 0 && started_ < threads()) return true;
    return started_ > 0 && std::any_of(slots_.begin(), slots_.end(), [&](const Slot& slot) {
             return &slot != ignored && slot.HasUnclaimedTasks();
           });
  }

  Spinner::Expecting Expectation() const {
    if (started_ > 0) return Spinner::Expecting::kStep;
    return back_to_back_ ? Spinner::Expecting::kRequest : Spinner::Expecting::kNothing;
  }

  const std::unique_ptr<Policy> policy_;
  Inbox* const inbox_;
  const std::unique_ptr<Sleepers> sleepers_;
  std::deque<Slot> slots_;  // One for each job that may be started at once.
  std::vector<std::thread> threads_;
  std::atomic<bool> stopping_ = false;

  // Written with `mutex_` held, and the atomics read without.
  alignas(kAlignment) std::mutex mutex_;
  std::atomic<uint64_t> epoch_ = 0;  // Counts the jobs that have come or gone.
  std::atomic<int> waiting_ = 0;
  std::atomic<int> started_ = 0;
  std::atomic<bool> back_to_back_ = false;
  int64_t last_finish_ = 0;
};

absl::StatusOr<std::unique_ptr<Pool>> Pool::Create(int threads, std::unique_ptr<Policy> policy,
                                                   Inbox* inbox) {
  if (threads < 1 || threads > kMaxThreads) {
    return Invalid(threads, " threads were asked for, expected 1 to ", kMaxThreads);
  }
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Sleepers> sleepers, Sleepers::Create(threads, inbox));
  return std::unique_ptr<Pool>(
      new Pool(std::make_unique<Impl>(threads, std::move(policy), inbox, std::move(sleepers))));
}

Pool::Pool(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Pool::~Pool() = default;

void Pool::Submit(Job& job) { impl_->Submit(job); }
absl::Status Pool::AddDoorbell(int fd) { return impl_->sleepers().AddDoorbell(fd); }
void Pool::RemoveDoorbell(int fd) { impl_->sleepers().RemoveDoorbell(fd); }
int Pool::threads() const { return impl_->threads(); }

}  // namespace nnmux
