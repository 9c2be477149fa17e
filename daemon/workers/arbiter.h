#pragma once

#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "backends/backend.h"
#include "backends/worker/protocol.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/workers/thread_starter.h"
#include "exec/inheriting_mutex.h"
#include "exec/semaphore.h"

namespace nnmux {

// A request on its way through an Arbiter.
class DeviceRun {
 public:
  // The arbiter is locked during these four, which must not block.
  virtual bool CanBegin() = 0;
  virtual void Begin() = 0;
  virtual void SetGate(worker::Gate gate) = 0;
  virtual void OnFinished() = 0;
  // It has left the arbiter without having begun.
  virtual void Drop(absl::Status reason) = 0;

 protected:
  ~DeviceRun() = default;

 private:
  friend class Arbiter;

  Ticket ticket_;
  Ticket* requests_ticket_ = nullptr;
  worker::Gate gate_ = worker::Gate::kOpen;
  absl::Status stop_reason_;
  int64_t has_device_since_ = 0;  // 0 while it has not.
  int64_t ticked_at_ = 0;
  bool is_silent_ = false;
};

// Shares one backend's device between the runs of all its workers, by the scheduler's rules. One
// run has the device at a time, and the others that have begun are held at their next slice. A run
// that does not stop there, or hangs, delays nobody beyond its turn. Thread-safe; nothing blocks.
class Arbiter {
 public:
  // A run with no slice's end, or no Tick(), for this long no longer holds up other workers' runs.
  static constexpr int64_t kSilentAfter = 1'000'000'000;

  Arbiter(ThreadStarter& threads, int fifo_priority);
  ~Arbiter();

  void Add(DeviceRun& run, Request& request);
  // For a run that has begun, every few milliseconds. A silent one has not ended a slice for long,
  // and is left to run beside the others.
  void Tick(DeviceRun& run, bool is_silent);
  // Returns why it was told to stop, if it was.
  absl::Status Finish(DeviceRun& run);

  // Drops the runs that have not begun and that `matches` picks. It is called with the lock held.
  void DropWaiting(absl::FunctionRef<bool(const DeviceRun&)> matches, const absl::Status& reason);
  // Looks again, soon, for runs that can begin or are cancelled.
  void Review() { wake_.Post(); }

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
  void Charge(DeviceRun& run, int64_t now);
  void Remove(DeviceRun& run, int64_t now);
  // Returns when it must be called again, at the latest.
  int64_t Decide(int64_t now);
  // Keeps deadlines, and ends the pauses that the scheduler orders.
  void Serve();

  InheritingMutex mutex_;
  Scheduler scheduler_{/*cores=*/1};
  std::map<AccountKey, Account> accounts_;
  std::vector<DeviceRun*> runs_;
  std::vector<DeviceRun*> begun_;
  DeviceRun* holder_ = nullptr;
  int64_t wakes_at_ = kNever;
  bool stopping_ = false;
  Semaphore wake_;
  std::thread thread_;
};

}  // namespace nnmux
