#include "daemon/workers/run_lane.h"

#include "exec/spinner.h"
#include "exec/thread_priority.h"

namespace nnmux {
namespace {

using worker::Gate;

// How often a run is looked at: the turn of clients that share a device, and the time that it takes
// to notice a lost worker.
constexpr std::chrono::milliseconds kTick(5);
// Under SCHED_IDLE, a run that is merely starved looks like one that hangs.
constexpr int64_t kPatienceWithBackground = 10;
// A realtime run goes on as an ordinary thread after this long, in case its library spins.
constexpr int64_t kLongestUnderFifo = 100'000'000;
// Runs this close together, and this short, are worth spinning for.
constexpr int64_t kBackToBack = 100'000;
constexpr int64_t kShortRun = 50'000;
// A large staging buffer is freed once it has been idle for this long.
constexpr size_t kLargeStaging = size_t{1} << 20;
constexpr int64_t kStagingLasts = 10'000'000'000;

absl::Status StatusOf(const ring::Record& record) {
  const int32_t code = __atomic_load_n(&record.code, __ATOMIC_RELAXED);
  if (code == 0) return absl::OkStatus();
  const size_t size = __atomic_load_n(&record.message_size, __ATOMIC_RELAXED);
  const std::string text(record.message, std::min(size, sizeof record.message));
  const absl::Status status = StatusFromWorker(code, text);
  // A filter may drop a frame.
  const bool is_dropped = code == static_cast<int32_t>(absl::StatusCode::kAborted);
  return is_dropped ? absl::AbortedError(status.message()) : status;
}

}  // namespace

void RemoteExecution::Start(Request& request) {
  request_ = &request;
  tenant_ = host().TenantOf(request);
  const absl::Status allowed = host().quarantine().Check(digest(), tenant_, SteadyNanoseconds());
  if (!allowed.ok()) return request.Complete(host().Named(allowed));
  host().arbiter().Add(*this, request);
}

bool RemoteExecution::CanBegin() {
  const bool has_cores = host().takes_whole_runs();
  if (!has_cores && host().lane(request_->priority, 0).running_ != nullptr) return false;
  if (plan_->worker() == nullptr) {
    using enum RemotePlan::Need;
    const bool is_realtime = request_->priority == Priority::kRealtime;
    if (plan_->Want(is_realtime ? kForARealtimeRun : kForARun)) host().Restore();
    return false;
  }
  SetRunsAlone(host().quarantine().IsOnProbation(digest(), tenant_));
  if (host().runs_on_probation == 0) return true;
  // Busy cores are never all free at once, unless the other runs wait.
  if (has_cores && !runs_alone_ && request_->priority != Priority::kRealtime) return false;
  return std::ranges::none_of(host().lanes(), [&](const std::unique_ptr<RunLane>& lane) {
    return lane->running_ != nullptr && (runs_alone_ || lane->running_->runs_alone_);
  });
}

void RemoteExecution::SetRunsAlone(bool alone) {
  if (std::exchange(runs_alone_, alone) != alone) host().runs_on_probation += alone ? 1 : -1;
}

void RemoteExecution::Begin(int on_core) {
  lane_ = &host().lane(request_->priority, on_core);
  lane_->Rouse(*plan_);
  lane_->gate_ = Gate::kOpen;
  lane_->next_ = lane_->running_ = this;
  lane_->wake_.Post();
}

void RemoteExecution::SetGate(Gate to) { lane_->SetGate(to); }

void RemoteExecution::OnFinished() {
  lane_->running_ = nullptr;
  SetRunsAlone(false);
}

void RemoteExecution::Drop(absl::Status reason) {
  SetRunsAlone(false);
  host().arbiter().Review();
  request_->Complete(std::move(reason));
}

RunLane::RunLane(Host& host, size_t index, ThreadStarter& threads)
    : host_(host),
      index_(index),
      priority_(worker::LaneSpec::At(host.options().sharing, index).threads_class) {
  thread_ = threads.Start("nnmux-lane", [this] { Serve(); });
}

RunLane::~RunLane() {
  stopping_ = true;
  wake_.Post();
  thread_.join();
}

void RunLane::Rouse(const RemotePlan& plan) {
  // Entries must not pile up for runs that never reach the worker.
  if (priority_ == Priority::kBackground || back_to_back_ || std::exchange(is_roused_, true))
    return;
  if (const std::shared_ptr<WorkerProcess> process = plan.worker()) process->ring(index_).Push({});
}

void RunLane::SetGate(Gate gate) {
  const std::lock_guard lock(mutex_);
  gate_ = gate;
  if (attached_ == nullptr) return;
  ApplyGate();
  if (gate != Gate::kHeld) worker::WakeSleepers(&memory_.block().gate);
}

void RunLane::Attach(WorkerProcess* process) {
  const std::lock_guard lock(mutex_);
  attached_ = process;
  if (process == nullptr) return;
  if (++sequence_ == 0) ++sequence_;
  ApplyGate();
}

void RunLane::ApplyGate() {
  memory_.block().gate = gate_.load();
  if (gate_ != Gate::kStopped) return;
  attached_->channel().Tell({.kind = worker::Kind::kCancel, .object = index_, .value = sequence_});
}

void RunLane::Serve() {
  using enum Arbiter::Outcome;
  SetThreadPriority(priority_, host_.options().fifo_priority).IgnoreError();
  for (AwaitRun(); !stopping_; AwaitRun()) {
    RemoteExecution& run = *next_.exchange(nullptr);
    const std::optional<absl::Status> status = Run(run);
    memory_.Clear();
    const absl::Status stop_reason =
        host_.arbiter().Finish(run, std::exchange(has_hung_, false) ? kHung
                                    : status && status->ok()        ? kSucceeded
                                                                    : kFailed);
    if (!stop_reason.ok()) {
      run.request_->Complete(stop_reason);
    } else if (status) {
      run.request_->Complete(*status);
    } else {
      run.Start(*run.request_);
    }
  }
}

void RunLane::AwaitRun() {
  const int64_t idle_since = SteadyNanoseconds();
  if (priority_ == Priority::kNormal && back_to_back_) {
    for (Spinner spinner; next_ == nullptr && spinner.Wait(Spinner::Expecting::kRequest);) {
    }
  }
  while (!wake_.Wait(memory_.staging_bytes() > kLargeStaging ? idle_since + kStagingLasts : kNever))
    memory_.DropStaging();
  back_to_back_ = SteadyNanoseconds() - idle_since < kBackToBack;
}

std::optional<absl::Status> RunLane::Run(RemoteExecution& run) try {
  const std::shared_ptr<WorkerProcess> process = run.plan_->worker();
  if (process == nullptr) return std::nullopt;
  Request& request = *run.request_;
  // It may have been quarantined while it waited.
  const int64_t now = SteadyNanoseconds();
  if (absl::Status status = host_.quarantine().Check(run.digest(), run.tenant_, now); !status.ok())
    return host_.Named(status);
  if (absl::Status status = memory_.Prepare(*process, *run.plan_, request, run.leases_);
      !status.ok()) {
    return IsBystander(status, *process) ? std::nullopt : std::optional(status);
  }
  request.started_ns = now;

  // Not before, as the worker may be that of a tenant who may not ask for realtime.
  if (priority_ == Priority::kRealtime &&
      std::exchange(promoted_, process->generation()) != process->generation())
    process->SetRealtime(index_, true);
  process->channel().BeginRun(index_, run.digest(), run.tenant_);
  Attach(process.get());
  const absl::Status status = Converse(run, *process);
  Attach(nullptr);
  is_roused_ = false;
  process->channel().EndRun(index_);
  if (std::exchange(is_demoted_, false)) process->SetRealtime(index_, true);
  if (!process->channel().is_ending()) host_.quarantine().CountGoodRun(run.digest(), run.tenant_);
  runs_are_short_ = SteadyNanoseconds() - now < kShortRun;
  return IsBystander(status, *process) ? std::nullopt : std::optional(status);
} catch (const std::bad_alloc&) {
  return OverLimit("out of memory");
}

bool RunLane::IsBystander(const absl::Status& status, const WorkerProcess& process) const {
  return absl::IsUnavailable(status) && host_.takes_whole_runs() && !has_hung_ &&
         host_.hung_generation == process.generation();
}

absl::Status RunLane::Converse(RemoteExecution& run, WorkerProcess& process) try {
  ring::Producer& ring = process.ring(index_);
  worker::RunBlock& block = memory_.block();
  const int64_t began = run.request_->started_ns;
  Watch watch{.began = began, .checked = began, .slices = block.slices};
  ring.Push({.binding = memory_.block_number(), .sequence = sequence_});
  while (AwaitRecord(run, process, watch)) {
    const worker::Question question = block.question;
    std::atomic_signal_fence(std::memory_order_seq_cst);  // The compiler must not read it again.
    const bool is_over = question.what == worker::Question::For::kNothing;
    absl::Status status = is_over ? StatusOf(ring.record(0)) : absl::OkStatus();
    const absl::Status mistake = is_over ? memory_.Collect(status) : memory_.Answer(question);
    if (!mistake.ok()) return process.channel().Reject(mistake, run.AsSuspect());
    if (is_over) return status;
    ring.Push({});
    ++block.answers;
    worker::WakeSleepers(&block.answers);
  }
  // Only a dead worker is sure not to write to the outputs.
  return process.channel().AwaitEnd();
} catch (const std::bad_alloc&) {
  process.channel().Stop();
  return process.channel().AwaitEnd();
}

bool RunLane::AwaitRecord(RemoteExecution& run, WorkerProcess& process, Watch& watch) {
  ring::Producer& ring = process.ring(index_);
  if (priority_ == Priority::kNormal && back_to_back_ && runs_are_short_) {
    for (Spinner spinner; !ring.IsDone(0) && spinner.Wait(Spinner::Expecting::kRequest);) {
    }
  }
  while (true) {
    const bool is_done = ring.Sleep(0, kTick);
    // Even if it is done, as a worker could ask questions without end.
    Check(run, process, watch);
    if (process.channel().is_ending()) return false;
    if (is_done) return true;
    // With a state of the worker's own making, there is nothing to sleep on.
    if (ring.record(0).state > ring::kSleeping)
      process.channel().Fail("has damaged its ring", run.AsSuspect());
  }
}

void RunLane::Check(RemoteExecution& run, WorkerProcess& process, Watch& watch) {
  const int64_t now = SteadyNanoseconds();
  if (now - watch.checked < std::chrono::nanoseconds(kTick).count()) return;
  const uint32_t slices = memory_.block().slices;
  const Gate gate = gate_;
  const bool is_held = gate == Gate::kHeld && slices % 2 == 1;
  // A run that has been told to stop gains no time by going on.
  if (slices != watch.slices && gate != Gate::kStopped) {
    watch.silence = 0;
  } else if (!is_held) {
    // If this thread was itself stopped or starved, so may the worker have been.
    watch.silence += std::min(now - watch.checked, Arbiter::kSilentAfter);
  }
  watch.slices = slices;
  watch.checked = now;
  process.channel().NoteLongRun();
  host_.arbiter().Tick(run, watch.silence > Arbiter::kSilentAfter);

  if (priority_ == Priority::kRealtime && now - watch.began > kLongestUnderFifo &&
      !std::exchange(is_demoted_, true)) {
    process.SetRealtime(index_, false);
  }
  const std::chrono::milliseconds timeout =
      process.config().run_timeout *
      (priority_ == Priority::kBackground ? kPatienceWithBackground : 1);
  if (std::chrono::nanoseconds(watch.silence) > timeout) {
    has_hung_ = true;
    host_.hung_generation = process.generation();
    const std::string where = host_.options().cores > 1 ? Cat(" on core ", run.core) : "";
    process.channel().Fail(Cat("hung for ", timeout.count(), " ms while running a model", where),
                           run.AsSuspect());
  }
}

}  // namespace nnmux
