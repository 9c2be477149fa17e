#pragma once

#include <memory>

#include "backends/backend.h"
#include "daemon/core/arguments.h"
#include "daemon/core/session.h"
#include "daemon/core/target.h"
#include "daemon/core/tenant.h"
#include "daemon/monitor/meter.h"
#include "daemon/scheduler/scheduler.h"

namespace nnmux {

class Core;

// On whose behalf work is done.
struct Requester {
  Charge NewCharge() const { return session ? session->NewCharge() : Charge(peer.tenant->limits); }
  const std::shared_ptr<TimeAccount>& cpu_time() const {
    return session ? session->cpu_time() : peer.tenant->sessionless_cpu_time;
  }

  Peer peer;
  std::shared_ptr<Session> session;  // Null for a call that has none.
};

// What runs a plan, one request at a time, and the charge for the working memory that it holds.
struct PlannedExecution {
  absl::Status ReserveMemory(size_t bytes);

  Charge memory;
  Charge kept_memory;
  size_t memory_bytes = 0;
  std::shared_ptr<const Plan> plan;
  std::unique_ptr<Execution> execution;
};

// A request as the daemon runs it, whichever front door it came through: admitted, scheduled,
// charged for and counted. It can be launched again once its result has been given.
class Invocation : public Request {
 public:
  // Every request that a backend of the daemon is given is one, or a part of one.
  static Invocation& Of(Request& request) { return static_cast<Invocation&>(*request.origin); }

  const Requester& requester() const { return requester_; }
  const Target& target() const { return target_; }
  const CompiledModel& model() const { return *target_.model; }
  const Plan& plan() const { return *planned_->plan; }
  // For a trial, before its runs.
  void set_rehearsal(Rehearsal* rehearsal) { rehearsal_ = rehearsal; }

 protected:
  Invocation(Core& core, Requester requester, Target target);
  ~Invocation() = default;

  // Setting up takes these two steps, which can take long. Between them, the client's ports are
  // given their memory.
  absl::Status MakePlan(const CheckedInputs& given);
  // Refuses what could never run, or not as promised, and sets aside what realtime runs keep.
  absl::Status Admit(const CheckedInputs& given);

  // The client's ports, by their index in target().
  const std::byte*& input(size_t index) { return inputs[target_.InputPlace(index)]; }
  Output& output(size_t index) { return outputs[target_.OutputPlace(index)]; }
  const Output& output(size_t index) const { return outputs[target_.OutputPlace(index)]; }
  const std::optional<Shape>& planned_shape(size_t index) const {
    return plan().output_shapes()[target_.OutputPlace(index)];
  }

  // Never blocks. OnResult() follows, perhaps at once. The run is stopped after `deadline_ns`, if
  // that is above 0.
  void Launch(int64_t deadline_ns);
  // Follows the setting of `cancelled`, to stop the run wherever it is. From any thread.
  void StopIfCancelled();
  // May fail a run that the device has finished, or reword its error, before any state is kept.
  virtual absl::Status Review(absl::Status status) { return status; }
  // As Request::Complete(). It may destroy this.
  virtual void OnResult(absl::Status status, const RunRecord& record) = 0;

  // A run's way from its turn to its result. Whoever overrides the first two can have it wait
  // between these steps, or go straight to the last with an error.
  virtual void Start() { Execute(); }
  void Execute() { planned_->execution->Start(*this); }
  virtual void OnExecuted(absl::Status status) { Conclude(std::move(status)); }
  void Conclude(absl::Status status);
  // A newer frame has cancelled this one, which has had its turn. The stream is locked.
  virtual void OnDropped() {}

  int64_t deadline() const { return ticket_.deadline; }
  // How much other work the daemon had at the launch.
  int others_at_launch() const { return others_at_launch_; }

 private:
  friend class Stream;

  // Settles the race between a frame's first step and a newer frame.
  enum class Phase { kQueued, kBegun, kDropped };

  absl::Status JoinPeriodicStream(const CheckedInputs& given);
  // Returns whether it has cancelled the run.
  bool DropUnlessBegun();
  absl::Status ReserveWorkingMemory(size_t bytes) final;
  void Complete(absl::Status status) final;
  // Counts the run and gives its result, whether or not it reached the device.
  void End(absl::Status status);

  Core& core_;
  const Requester requester_;
  const Target target_;
  std::shared_ptr<PlannedExecution> planned_;
  Rehearsal* rehearsal_ = nullptr;
  Reservation* reservation_ = nullptr;  // The stream's.

  Meter meter_;
  Ticket ticket_;
  std::atomic<Phase> phase_ = Phase::kQueued;
  int64_t submitted_ns_ = 0;
  int others_at_launch_ = 0;
  Charge run_charge_;
};

}  // namespace nnmux
