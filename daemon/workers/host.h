#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "daemon/workers/arbiter.h"
#include "daemon/workers/worker_process.h"

namespace nnmux {

class RemotePlan;
class RunLane;

// What is remembered of a place's faults, even while it has no Host. Thread-safe.
struct FaultHistory {
  bool IsWorthKeeping(int64_t now);

  Quarantine quarantine;
  std::atomic<int> in_a_row = 0;
  std::atomic<int64_t> last_at = 0;
};

// The place of one backend's models for one owner: a worker that starts on demand, is replaced
// after a fault, and ends when it has had no models for a while. Thread-safe.
class Host {
 public:
  // The Workers that it belongs to.
  class Keeper {
   public:
    // Says how to start a worker, and counts it until OnEnd().
    virtual absl::StatusOr<ModuleSpec> Admit(const Host& host) = 0;
    virtual void OnOpened(const Host& host, const WorkerProcess& process) = 0;
    virtual void OnEnd(const Host& host, const absl::Status& fault) = 0;
    // IsVacant() may have become true. Never blocks.
    virtual void OnVacancy() = 0;
    virtual std::chrono::milliseconds IdleTimeout() = 0;

   protected:
    ~Keeper() = default;
  };

  Host(std::string name, WorkerProcess::Options options, Keeper& keeper, ThreadStarter& threads,
       std::shared_ptr<Arbiter> arbiter, std::shared_ptr<FaultHistory> faults);
  ~Host();
  // Ends the worker and the threads, once nothing is left that was made from it.
  void Shutdown();

  const std::string& name() const { return name_; }
  const WorkerProcess::Options& options() const { return options_; }
  Arbiter& arbiter() const { return *arbiter_; }
  Quarantine& quarantine() { return faults_->quarantine; }
  const std::vector<std::unique_ptr<RunLane>>& lanes() const { return lanes_; }
  RunLane& lane(Priority priority, int core) const {
    return *lanes_[worker::LaneSpec::IndexOf(options_.sharing, priority, core)];
  }
  bool takes_whole_runs() const { return options_.sharing == Sharing::kWholeRuns; }
  // Who answers for a run: empty where all runs are one tenant's.
  std::string_view TenantOf(const Request& request) const;
  // `status`, with the backend's name before it, and those of its packages.
  absl::Status Named(const absl::Status& status) const;

  // The worker stays while there is a use.
  void AddUse();
  void RemoveUse();
  // The worker, started if need be, which can take long. For a caller that has a use.
  absl::StatusOr<std::shared_ptr<WorkerProcess>> Acquire();
  // A worker that has been started, to see what it says, and ended again unless it has a use.
  absl::StatusOr<std::shared_ptr<WorkerProcess>> StartBriefly();
  // The worker, if that is its generation and it is not ending.
  std::shared_ptr<WorkerProcess> Find(uint64_t generation) const;
  // Whether the module found no library or device, at the last start.
  bool lacks_device() const { return lacks_device_; }
  // Returns whether it has ended a worker, which takes a moment.
  bool StopIfIdle();
  // It has no worker, and no use for one.
  bool IsVacant() const;

  // From now on the plan is made again in each new worker.
  void Remember(const std::shared_ptr<const RemotePlan>& plan);
  // Has the plans that are wanted made again. Never blocks.
  void Restore() { wake_.Post(); }

  // The generation of the last worker that was ended because one of its runs hung.
  std::atomic<uint64_t> hung_generation = 0;
  // Runs that are queued or running, and are to have the worker to themselves.
  std::atomic<int> runs_on_probation = 0;

 private:
  absl::StatusOr<std::shared_ptr<WorkerProcess>> StartWorker();
  void OnEnd(const WorkerChannel::Ending& ending);
  std::vector<std::shared_ptr<const RemotePlan>> Plans();
  // Returns whether there was one to restore.
  bool RestoreOne();
  void Serve();

  const std::string name_;
  const WorkerProcess::Options options_;
  const std::string label_;
  Keeper& keeper_;
  ThreadStarter& threads_;
  const std::shared_ptr<Arbiter> arbiter_;
  const std::shared_ptr<FaultHistory> faults_;
  std::vector<std::unique_ptr<RunLane>> lanes_;

  std::mutex starting_;  // Held for long.
  std::atomic<int64_t> failed_starts_ = 0;
  absl::Status start_failure_;
  std::atomic<bool> lacks_device_ = false;

  mutable InheritingMutex mutex_;
  std::shared_ptr<WorkerChannel> channel_;  // The latest worker's, even after its end.
  std::shared_ptr<WorkerProcess> process_;  // Only while it serves.
  int64_t opened_at_ = 0;
  bool lost_plans_ = false;
  int uses_ = 0;
  int64_t idle_since_ = 0;
  std::vector<std::weak_ptr<const RemotePlan>> plans_;

  std::atomic<bool> stopping_ = false;
  Semaphore wake_;
  std::thread thread_;
};

}  // namespace nnmux
