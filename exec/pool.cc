#include "exec/pool.h"

#include <pthread.h>
#include <sched.h>

#include <future>
#include <thread>

#include "exec/dispatcher.h"
#include "exec/lone_jobs.h"
#include "exec/sleepers.h"
#include "exec/spinner.h"
#include "exec/thread_priority.h"

namespace nnmux {
namespace {

// How long a thread keeps to its job before it asks the policy again, and so the grain of fair
// shares and deadlines. Asking costs about 0.2 µs.
constexpr int64_t kTimeSlice = 1'000'000;
// Reading the clock after every task would cost a tiny model 2%.
constexpr int kTasksPerClockReading = 4;
// How long after its last request a more urgent client is taken to be at work on the result.
constexpr int64_t kUrgentClientsLinger = 50'000'000;
// A sleeping thread keeps no more task memory than this.
constexpr size_t kMostIdleLocalBytes = size_t{1} << 20;

// Set on a pool thread that will look for a job of this class before it runs another task.
thread_local std::optional<Priority> looking_for;

}  // namespace

class Pool::Impl {
 public:
  Impl(int threads, std::unique_ptr<Policy> policy, Inbox* inbox)
      : thread_count_(threads), inbox_(inbox), dispatcher_(threads, std::move(policy)) {}

  ~Impl() {
    stopping_ = true;
    for (const auto& sleepers : sleepers_) {
      if (sleepers != nullptr) sleepers->WakeOne();
    }
    for (std::thread& thread : threads_) thread.join();
  }

  absl::Status StartThreads(const Options& options) {
    asked_for_fifo_ = options.fifo_priority > 0;
    for (const Priority priority : kPriorities) {
      NNMUX_ASSIGN_OR_RETURN(
          sleepers_[priority],
          Sleepers::Create(thread_count_, priority == Priority::kNormal ? inbox_ : nullptr));
    }
    if (inbox_ != nullptr) inbox_->SetPolling(true);
    for (const Priority priority : kPriorities) {
      for (int index = 0; index < thread_count_; ++index) {
        std::promise<absl::Status> prepared;
        std::future<absl::Status> result = prepared.get_future();
        threads_.emplace_back([=, this, &options, prepared = std::move(prepared)]() mutable {
          pthread_setname_np(pthread_self(), Cat(Name(priority), "-", index).c_str());
          if (priority == Priority::kRealtime)
            fifo_status_ = SetThreadPriority(priority, options.fifo_priority);
          prepared.set_value(SetThreadCores(options.cores));
          // Only now, so that a busy machine cannot hold up the start. Any thread may lower itself.
          if (priority == Priority::kBackground) SetThreadPriority(priority, 0).IgnoreError();
          RunThread(dispatcher_.seat(priority, index));
        });
        NNMUX_RETURN_IF_ERROR(result.get());
      }
    }
    return absl::OkStatus();
  }

  void Submit(Job& job) {
    const Priority priority = job.priority;  // The job may be gone once it is added.
    // It is written only when it changes, since spinning threads read it.
    if (const bool is_lone = LoneJobs::OnThisThread(); is_lone != last_was_lone_) {
      last_was_lone_ = is_lone;
    }
    const bool moves_timer = dispatcher_.Add(job);
    if (looking_for != priority) WakeIfRoom(priority);
    // Other processes can starve background threads, so a normal one watches their deadlines.
    if (moves_timer && priority == Priority::kBackground && looking_for != Priority::kNormal) {
      sleepers(Priority::kNormal).WakeOne();
    }
  }

  void Review() {
    dispatcher_.RequestReview();
    sleepers(Priority::kNormal).WakeOne();
  }

  Sleepers& sleepers(Priority priority) const { return *sleepers_[priority]; }
  int64_t UnheardSince() {
    return std::min(dispatcher_.OldestPick(Priority::kRealtime),
                    dispatcher_.OldestPick(Priority::kNormal));
  }
  int threads() const { return thread_count_; }
  bool has_fifo() const { return asked_for_fifo_ && fifo_status_.ok(); }
  const absl::Status& fifo_status() const { return fifo_status_; }

 private:
  struct Thread {
    Priority priority() const { return seat.priority; }

    Dispatcher::Seat& seat;
    AlignedBytes local;
    Spinner spinner;
    int tasks_since_clock = 0;
    bool slice_ended = false;
  };

  void RunThread(Dispatcher::Seat& seat) {
    Thread self{seat};
    looking_for = self.priority();
    while (!stopping_) {
      StopOverdueJobs(self);
      if (!IsCrowdedOut(self) && FindAndRunTasks(self)) {
        self.spinner.Reset();
        continue;
      }
      Poll(self);
      if (IsCrowdedOut(self) || IsResting(self) ||
          (!HasWork(self) && !self.spinner.Wait(Expectation(self)))) {
        Sleep(self);
      }
    }
    sleepers(self.priority()).WakeOne();  // Passes the stop on.
  }

  bool FindAndRunTasks(Thread& self) {
    // Its own job's next step needs no new decision, and so no lock.
    const bool may_stay = self.seat.slot != nullptr && !MustPickAgain(self);
    if (may_stay && RunTasks(self)) return true;
    if (IsResting(self) || !HasWork(self, /*ignored=*/may_stay ? self.seat.slot : nullptr))
      return false;
    const bool starting = dispatcher_.Pick(self.seat);
    self.slice_ended = false;
    if (self.seat.slot == nullptr) return false;
    if (HasWork(self, /*ignored=*/self.seat.slot)) WakeIfRoom(self.priority());
    if (!starting) return RunTasks(self, /*just_picked=*/true);
    Advance(self, *self.seat.slot);
    return true;
  }

  // Runs this thread's lane, or else one stolen task. Returns false if there was nothing to claim.
  bool RunTasks(Thread& self, bool just_picked = false) {
    Slot& slot = *self.seat.slot;
    std::optional<int64_t> task = slot.ClaimOwn(self.seat.index);
    if (!task) task = slot.Steal(self.seat.index);
    if (!task) return false;
    // A step wakes one thread, and each that joins wakes the next.
    if (just_picked && slot.HasUnclaimedTasks()) WakeIfRoom(self.priority());
    int64_t finished = 0;
    for (; task; task = MustPickAgain(self) ? std::nullopt : slot.ClaimOwn(self.seat.index)) {
      RunTask(self, slot, slot.next(), *task);
      ++finished;
    }
    if (slot.ReportFinished(finished)) Advance(self, slot);
    return true;
  }

  // Takes the job to a step that threads can share, or to its end. Steps of one task run right
  // here, with no traffic between cores.
  void Advance(Thread& self, Slot& slot) {
    while (!slot.stopped) {
      const Job::Next next = slot.job->Advance();
      if (next.step == nullptr) break;
      const int64_t tasks = next.step->tasks;
      if (tasks == 0) continue;
      if (tasks == 1 && !MustPickAgain(self)) {
        RunTask(self, slot, next, 0);
        continue;
      }
      slot.Publish(next, self.seat.index);
      if (tasks > 1) WakeIfRoom(self.priority());
      // Whoever stopped it just now may have found nothing to drain.
      std::atomic_thread_fence(std::memory_order_seq_cst);
      if (slot.stopped) Drain(slot);
      return;
    }
    Finish(slot);
  }

  void RunTask(Thread& self, Slot& slot, const Job::Next& next, int64_t index) {
    if (next.local_bytes > self.local.size()) {
      absl::StatusOr<AlignedBytes> larger = AlignedBytes::Allocate(next.local_bytes);
      if (larger.ok()) {
        self.local = *std::move(larger);
      } else {
        dispatcher_.Stop(slot, larger.status());
      }
    }
    if (slot.stopped) return;
    Task task = *next.task;
    task.index = index;
    task.thread_memory = self.local.data();
    next.step->run(task);

    looking_for.reset();
    Poll(self);
    looking_for = self.priority();
    if (self.priority() == Priority::kBackground) YieldToUrgentClients();
    if (++self.tasks_since_clock == kTasksPerClockReading) {
      self.tasks_since_clock = 0;
      self.slice_ended = SteadyNanoseconds() - self.seat.picked_at > kTimeSlice;
    }
  }

  // SCHED_IDLE gives way at once only to a process that wakes. One that was preempted, as a client
  // is by the thread that its doorbell wakes, can lose the core to this thread until the next tick,
  // 4 ms on. Yielding also gives up this thread's small share beside busy processes, so it is not
  // done always.
  void YieldToUrgentClients() const {
    const int64_t last = std::max(dispatcher_.last_finish(Priority::kRealtime),
                                  dispatcher_.last_finish(Priority::kNormal));
    if (SteadyNanoseconds() - last < kUrgentClientsLinger) sched_yield();
  }

  void StopOverdueJobs(Thread& self) {
    const int64_t review_at = dispatcher_.review_at();
    if (review_at == kNever || SteadyNanoseconds() < review_at) return;
    // A background thread, which can be starved at any point, leaves other classes' jobs alone.
    if (self.priority() == Priority::kBackground) return sleepers(Priority::kNormal).WakeOne();
    for (Dispatcher::Stopped stopped; dispatcher_.TakeOverdue(stopped);) {
      if (stopped.to_finish != nullptr) stopped.to_finish->Finish(std::move(stopped.reason));
      if (stopped.to_drain != nullptr) Drain(*stopped.to_drain);
      // Any client can make a thousand jobs overdue at once, and a frame must not wait for them.
      if (self.priority() == Priority::kRealtime && stopped.priority != Priority::kRealtime) {
        return sleepers(Priority::kNormal).WakeOne();
      }
    }
  }

  void Drain(Slot& slot) {
    if (dispatcher_.Discard(slot)) Finish(slot);
  }

  void Finish(Slot& slot) {
    Job& job = *slot.job;
    job.Finish(dispatcher_.Remove(slot));
  }

  void Sleep(Thread& self) {
    dispatcher_.Leave(self.seat);
    if (!dispatcher_.HasStartedJobs(self.priority()) && self.local.size() > kMostIdleLocalBytes)
      self.local = {};
    const int doorbell = sleepers(self.priority()).Sleep([&] { return LastLook(self); });
    self.spinner.Reset();
    Poll(self, doorbell);
  }

  // Runs once the thread counts as asleep, and returns when it should wake.
  int64_t LastLook(Thread& self) {
    Poll(self);
    if (stopping_) return 0;
    const bool resting = IsResting(self);
    if (!resting && HasRoom(self.priority()) && HasWork(self)) return 0;
    // Its core is free for a less urgent class. Each of those passes it on in turn.
    for (const Priority lower : kPriorities) {
      if (lower > self.priority() &&
          (dispatcher_.HasWaitingJobs(lower) || dispatcher_.HasUnclaimedTasks(lower))) {
        WakeIfRoom(lower);
      }
    }
    const int64_t review_at =
        self.priority() == Priority::kNormal ? dispatcher_.review_at() : kNever;
    return std::min(review_at, resting ? self.seat.rest_until : kNever);
  }

  void Poll(const Thread& self, int doorbell = -1) {
    if (inbox_ != nullptr && self.priority() != Priority::kBackground)
      inbox_->Poll(self.priority(), doorbell);
  }

  // The threads that are awake in this class and the more urgent ones.
  int AwakeDownTo(Priority priority) const {
    int awake = 0;
    for (const Priority other : kPriorities) {
      if (other <= priority) awake += sleepers(other).awake();
    }
    return awake;
  }
  bool HasRoom(Priority priority) const { return AwakeDownTo(priority) < thread_count_; }
  bool IsCrowdedOut(const Thread& self) const {
    return AwakeDownTo(self.priority()) > thread_count_;
  }

  void WakeIfRoom(Priority priority) {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (HasRoom(priority)) sleepers(priority).WakeOne();
  }

  bool MustPickAgain(const Thread& self) const {
    return self.slice_ended || dispatcher_.JobsChanged(self.seat) || IsCrowdedOut(self);
  }

  bool IsResting(const Thread& self) const {
    return self.seat.rest_until != 0 && !dispatcher_.JobsChanged(self.seat) &&
           SteadyNanoseconds() < self.seat.rest_until;
  }

  bool HasWork(const Thread& self, const Slot* ignored = nullptr) const {
    const Dispatcher::Seat& seat = self.seat;
    const bool may_start = !seat.refused || seat.rest_until != 0 || dispatcher_.JobsChanged(seat);
    return (may_start && dispatcher_.HasWaitingJobs(seat.priority)) ||
           dispatcher_.HasUnclaimedTasks(seat.priority, ignored);
  }

  // Only normal threads wait for requests: a realtime one would keep its client off the core, and a
  // background one does not poll.
  Spinner::Expecting Expectation(const Thread& self) const {
    if (dispatcher_.HasStartedJobs(self.priority())) return Spinner::Expecting::kStep;
    const bool in_burst = self.priority() == Priority::kNormal &&
                          dispatcher_.IsBackToBack(Priority::kNormal) && !last_was_lone_;
    return in_burst ? Spinner::Expecting::kRequest : Spinner::Expecting::kNothing;
  }

  const int thread_count_;
  Inbox* const inbox_;
  Dispatcher dispatcher_;
  PerPriority<std::unique_ptr<Sleepers>> sleepers_;
  std::vector<std::thread> threads_;
  bool asked_for_fifo_ = false;
  absl::Status fifo_status_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> last_was_lone_ = false;
};

absl::StatusOr<std::unique_ptr<Pool>> Pool::Create(const Options& options,
                                                   std::unique_ptr<Policy> policy, Inbox* inbox) {
  if (options.threads < 1 || options.threads > kMaxThreads) {
    return Invalid(options.threads, " threads were asked for, expected 1 to ", kMaxThreads);
  }
  auto impl = std::make_unique<Impl>(options.threads, std::move(policy), inbox);
  NNMUX_RETURN_IF_ERROR(impl->StartThreads(options));
  return std::unique_ptr<Pool>(new Pool(std::move(impl)));
}

Pool::Pool(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Pool::~Pool() = default;

void Pool::Submit(Job& job) { impl_->Submit(job); }
void Pool::Review() { impl_->Review(); }
absl::Status Pool::AddDoorbell(int fd, Priority priority) {
  return impl_->sleepers(priority).AddDoorbell(fd);
}
void Pool::RemoveDoorbell(int fd, Priority priority) {
  impl_->sleepers(priority).RemoveDoorbell(fd);
}
int64_t Pool::UnheardSince() const { return impl_->UnheardSince(); }

int Pool::threads() const { return impl_->threads(); }
bool Pool::has_fifo() const { return impl_->has_fifo(); }
const absl::Status& Pool::fifo_status() const { return impl_->fifo_status(); }

}  // namespace nnmux
