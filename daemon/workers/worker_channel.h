#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "backends/worker/protocol.h"
#include "daemon/workers/child_process.h"
#include "daemon/workers/disk_cache.h"
#include "daemon/workers/quarantine.h"
#include "daemon/workers/thread_starter.h"
#include "daemon/workers/warden.h"
#include "exec/semaphore.h"

namespace nnmux {

// A worker's code and text as a status that is safe to pass on.
absl::Status StatusFromWorker(int32_t code, std::string_view text);

// One worker from its start to its end, and the daemon's side of its control channel. A thread of
// its own sends, receives, keeps the time-outs and limits, and at the first fault kills the worker.
// Thread-safe. Only Call() and AwaitEnd() wait.
class WorkerChannel {
 public:
  // What a worker is asked to do, for time-outs and blame.
  struct Task {
    std::string_view doing;  // Such as "compiling a model".
    std::chrono::milliseconds timeout{};
    Suspect suspect;
  };
  struct Ending {
    absl::Status fault;  // OK after Stop().
    std::vector<Suspect> suspects;
  };
  // Called once the worker can do no more, and before anybody else learns of that.
  using OnEnd = std::function<void(const Ending&)>;

  // `on_end` is called if, and only if, this succeeds.
  // `label` stands for the worker in messages.
  static absl::StatusOr<std::shared_ptr<WorkerChannel>> Start(const ModuleSpec& spec,
                                                              std::string label,
                                                              ThreadStarter& threads, OnEnd on_end);

  pid_t pid() const { return pid_; }
  const std::string& scratch() const { return scratch_; }
  void SetCache(DiskCache cache);

  // The reply, or the error in it, or the worker's end. It adds to `delegated_nanoseconds`.
  absl::StatusOr<worker::Packet> Call(worker::Packet call, Task task);
  // A call whose reply matters only in that it comes.
  void CallAndForget(worker::Packet call, Task task);
  void Tell(const worker::Message& message);

  // Runs go past the channel, but are suspects too. Both views last until EndRun().
  void BeginRun(size_t lane, std::string_view model, std::string_view tenant);
  void EndRun(size_t lane);
  // Has the limits watched closely, if the worker was thought to be idle.
  void NoteLongRun();

  // These two end the worker, unless it is ending already. `cause` goes on from "the worker".
  void Fail(std::string cause, Suspect culprit);
  void Stop();
  bool is_ending() const { return is_ending_; }
  // UNAVAILABLE, with the cause.
  absl::Status AwaitEnd();
  // Fails the worker for a reply that breaks the protocol, and awaits its end.
  absl::Status Reject(const absl::Status& mistake, Suspect culprit);

 private:
  struct Waiter {
    Semaphore done;
    std::optional<worker::Packet> reply;
  };
  struct Pending {
    Task task;
    int64_t deadline;
    Waiter* waiter;
  };
  using Run = std::pair<std::string_view, std::string_view>;

  WorkerChannel(std::string label, UniqueFd socket, UniqueFd wake);
  void Enqueue(worker::Packet call, Task task, Waiter* waiter);

  // The rest are for the channel's own thread.
  void Serve(ChildProcess& child, Warden& warden);
  // Returns when it should be called again.
  int64_t CheckLimits(Warden& warden);
  // Returns whether packets are left that had no room.
  bool Flush();
  // Returns when it should be called again.
  int64_t CheckTimeouts();
  // False on a hang-up.
  bool ReceiveSome();
  absl::Status Handle(worker::Packet packet);
  absl::Status ServeCache(worker::Packet call);
  void End(const std::string& how, const OnEnd& on_end);

  const std::string label_;
  const UniqueFd socket_;
  const UniqueFd wake_;
  pid_t pid_ = 0;
  std::string scratch_;
  std::optional<Task> last_words_;
  std::atomic<bool> seems_idle_ = false;

  InheritingMutex mutex_;
  std::shared_ptr<const DiskCache> cache_;
  std::deque<worker::Packet> outbox_;
  uint64_t calls_ = 0;
  std::map<uint64_t, Pending> pending_;
  std::array<std::optional<Run>, size_t{2} * worker::kMostCores> runs_;  // By lane.
  std::atomic<bool> is_ending_ = false;
  bool is_stopped_ = false;
  std::string cause_;
  Suspect culprit_;
  absl::Status end_;
  Semaphore ended_;  // Each waiter passes it on.
};

}  // namespace nnmux
