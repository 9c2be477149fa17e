#pragma once

#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "backends/backend.h"
#include "backends/worker/protocol.h"
#include "daemon/scheduler/device_queue.h"
#include "daemon/workers/thread_starter.h"
#include "exec/inheriting_mutex.h"
#include "exec/semaphore.h"

namespace nnmux {

// A request on its way through an Arbiter.
class DeviceRun : public DeviceJob {
 public:
  // The arbiter is locked during these six, which must not block.
  virtual bool CanBegin() = 0;
  virtual void Begin(int core) = 0;
  virtual void SetGate(worker::Gate gate) = 0;
  virtual void OnFinished() = 0;
  // Shared by the runs that take about as long as this one.
  virtual const std::shared_ptr<MeasuredTime>& measured_time() const = 0;
  // Whether its model is in a tenant's worker, and not the administrator's.
  virtual bool IsATenants() const = 0;
  // It has left the arbiter without having begun.
  virtual void Drop(absl::Status reason) = 0;

  // The arbiter's.
  Ticket* requests_ticket = nullptr;
  bool has_begun = false;
  worker::Gate gate = worker::Gate::kOpen;
  absl::Status stop_reason;
  int64_t has_device_since = 0;  // 0 while it has not.
  int64_t ticked_at = 0;
  bool is_silent = false;

 protected:
  ~DeviceRun() = default;
};

// Shares a device between the runs of its workers, by the scheduler's rules. Thread-safe; nothing
// blocks.
class Arbiter {
 public:
  enum class Outcome { kSucceeded, kFailed, kHung };

  // A run with no slice's end, or no Tick(), for this long no longer holds up other workers' runs.
  static constexpr int64_t kSilentAfter = 1'000'000'000;

  virtual ~Arbiter() = default;

  void Add(DeviceRun& run, Request& request);
  // For a run that has begun, every few milliseconds. A silent one has not ended a slice for long.
  virtual void Tick(DeviceRun& run, bool is_silent) = 0;
  // Returns why it was told to stop, if it was.
  virtual absl::Status Finish(DeviceRun& run, Outcome outcome) = 0;

  // Drops the runs that have not begun and that `matches` picks. It is called with the lock held.
  void DropWaiting(absl::FunctionRef<bool(const DeviceRun&)> matches, const absl::Status& reason);
  // Looks again, soon, for runs that can begin or are cancelled.
  void Review() { wake_.Post(); }

 protected:
  // A run that has not begun, and is to be dropped.
  struct Refused {
    DeviceRun* run = nullptr;
    absl::Status reason;
  };

  // For the constructor's end, and the destructor's start.
  void StartThread(ThreadStarter& threads, int fifo_priority);
  void StopThread();

  // The rest need `mutex_`. These two put a run into the subclass's queue, and take one out that
  // has not begun.
  virtual void Enqueue(DeviceRun& run, int64_t now) = 0;
  virtual void Dequeue(DeviceRun& run) = 0;
  // Begins what can begin, and returns when it must be called again, at the latest.
  virtual int64_t Decide(int64_t now) = 0;
  // One that has left the subclass's queue, if there is one.
  virtual Refused TakeRefused(int64_t now) = 0;

  // Decide(), by another thread than the arbiter's own.
  void Reconsider(int64_t now);
  // For a run that has left the subclass's queue.
  void Forget(DeviceRun& run, int64_t now);
  // Adds to the device time in the run's reply and metrics.
  static void Report(const DeviceRun& run, int64_t since, int64_t now);

  InheritingMutex mutex_;
  std::vector<DeviceRun*> runs_;

 private:
  struct Account {
    std::shared_ptr<TimeAccount> time;
    int runs = 0;
    int64_t last_used = 0;
  };
  // The addresses of a tenant's and a client's accounts with the CPU, which one scheduler alone may
  // use. The client's is null for the tenant's own.
  using AccountKey = std::pair<const TimeAccount*, const TimeAccount*>;

  static AccountKey KeyOf(const DeviceRun& run);
  Account& AccountOf(const AccountKey& key, int64_t now);
  // Keeps deadlines, and ends the pauses that the scheduler orders.
  void Serve();

  std::map<AccountKey, Account> accounts_;
  int64_t wakes_at_ = kNever;
  bool stopping_ = false;
  Semaphore wake_;
  std::thread thread_;
};

// One run has the device at a time, and the others that have begun are held at their next slice. A
// run that does not stop there, or hangs, delays nobody beyond its turn.
std::unique_ptr<Arbiter> MakeSliceArbiter(ThreadStarter& threads, int fifo_priority);

// Each core takes one run, to its end. `limits` must pass its Check(). `backend` is for the log.
std::unique_ptr<Arbiter> MakeCoreArbiter(std::string backend, const DeviceLimits& limits,
                                         ThreadStarter& threads, int fifo_priority);

}  // namespace nnmux
