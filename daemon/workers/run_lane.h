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
  void Begin() override;
  void SetGate(worker::Gate gate) override;
  void OnFinished() override;
  void Drop(absl::Status reason) override { request_->Complete(std::move(reason)); }

  Host& host() const { return plan_->model().host(); }
  const std::string& digest() const { return plan_->model().digest(); }
  Suspect AsSuspect() const { return {digest(), std::string(tenant_)}; }

  const std::shared_ptr<const RemotePlan> plan_;
  Leases leases_;
  Request* request_ = nullptr;
  std::string_view tenant_;
  bool runs_alone_ = false;
};

// The thread that takes one class's runs into a host's worker and back, one at a time. It has the
// class's priority, and watches over the run.
class RunLane {
 public:
  RunLane(Host& host, Priority priority, ThreadStarter& threads);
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
  // Nothing if the worker was lost before the run could begin.
  std::optional<absl::Status> Run(RemoteExecution& run);
  absl::Status Converse(RemoteExecution& run, WorkerProcess& process);
  // False if the worker is ending instead.
  bool AwaitRecord(RemoteExecution& run, WorkerProcess& process, Watch& watch);
  void Check(RemoteExecution& run, WorkerProcess& process, Watch& watch);

  Host& host_;
  const Priority priority_;
  RunMemory memory_;
  bool is_roused_ = false;
  uint64_t promoted_ = 0;  // The generation of the worker that has been given SCHED_FIFO.
  bool is_demoted_ = false;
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
