#pragma once

#include <memory>
#include <optional>
#include <thread>

#include "daemon/workers/run_memory.h"

namespace nnmux {

class RemoteExecution final : public Execution, public DeviceRun {
 public:
  explicit RemoteExecution(std::shared_ptr<const RemotePlan> plan) : plan_(std::move(plan)) {}

  void Start(Request& request) override;
  const RemotePlan& plan() const { return *plan_; }

 private:
  friend class RunLane;

  bool CanBegin() override;
  void Begin(int on_core) override;
  void SetGate(worker::Gate to) override;
  void OnFinished() override;
  const std::shared_ptr<MeasuredTime>& measured_time() const override {
    return plan_->measured_time();
  }
  bool IsATenants() const override { return !host().options().owner.empty(); }
  void Drop(absl::Status reason) override;
  void SetRunsAlone(bool alone);

  Host& host() const { return plan_->model().host(); }
  const std::string& digest() const { return plan_->model().digest(); }
  Suspect AsSuspect() const { return {digest(), std::string(tenant_)}; }

  const std::shared_ptr<const RemotePlan> plan_;
  Leases leases_;
  Request* request_ = nullptr;
  RunLane* lane_ = nullptr;  // Once it has begun.
  std::string_view tenant_;
  bool runs_alone_ = false;
};

// The thread that takes one lane's runs into a host's worker and back, one at a time. It has the
// lane's priority, and watches over the run.
class RunLane {
 public:
  RunLane(Host& host, size_t index, ThreadStarter& threads);
  // It must be idle.
  ~RunLane();

 private:
  friend class RemoteExecution;

  // How long the worker has been without ending a slice, but for the time that it was held.
  struct Watch {
    int64_t began = 0;
    int64_t checked = 0;
    int64_t silence = 0;
    uint32_t slices = 0;
  };

  // Has the worker's thread wake while this one does, and not after it.
  void Rouse(const RemotePlan& plan);
  void SetGate(worker::Gate gate);
  // From Attach() until it is called with null, the gate is the worker's to see.
  void Attach(WorkerProcess* process);
  void ApplyGate();

  void Serve();
  void AwaitRun();
  // Nothing if it is to be queued again, as the worker was lost through no fault of the run's.
  std::optional<absl::Status> Run(RemoteExecution& run);
  // Whether its run has failed only because one on another core hung.
  bool IsBystander(const absl::Status& status, const WorkerProcess& process) const;
  absl::Status Converse(RemoteExecution& run, WorkerProcess& process);
  // False if the worker is ending instead.
  bool AwaitRecord(RemoteExecution& run, WorkerProcess& process, Watch& watch);
  void Check(RemoteExecution& run, WorkerProcess& process, Watch& watch);

  Host& host_;
  const size_t index_;
  const Priority priority_;
  RunMemory memory_;
  bool is_roused_ = false;
  uint64_t promoted_ = 0;  // The generation of the worker that has been given SCHED_FIFO.
  bool is_demoted_ = false;
  bool has_hung_ = false;
  bool back_to_back_ = false;
  bool runs_are_short_ = false;

  RemoteExecution* running_ = nullptr;  // Under the arbiter's lock.
  std::atomic<RemoteExecution*> next_ = nullptr;

  InheritingMutex mutex_;
  std::atomic<worker::Gate> gate_ = worker::Gate::kOpen;
  WorkerProcess* attached_ = nullptr;
  uint32_t sequence_ = 0;

  std::atomic<bool> stopping_ = false;
  Semaphore wake_;
  std::thread thread_;
};

}  // namespace nnmux
