#pragma once

#include <memory>
#include <string>

#include "backends/offload.h"
#include "daemon/config/config.h"
#include "daemon/core/activity.h"
#include "daemon/core/loans.h"
#include "daemon/core/quota.h"
#include "daemon/core/reaper.h"
#include "daemon/core/ring_inbox.h"
#include "daemon/core/session_table.h"
#include "daemon/core/side_threads.h"
#include "daemon/core/stream_timer.h"
#include "daemon/core/waiter.h"
#include "daemon/devices/devices.h"
#include "daemon/models/model_store.h"
#include "daemon/models/named_models.h"
#include "daemon/monitor/monitor.h"
#include "daemon/ops/op_registry.h"
#include "daemon/scheduler/admission.h"
#include "daemon/workers/workers.h"
#include "exec/pool.h"
#include "shm/allocators/allocators.h"

namespace nnmux {

// The CPUs in this process's affinity mask.
int AvailableCores();

// All that the front doors share. Each part is thread-safe, and needs only those before it.
// Before it is destroyed, every session must be closed and `activity` idle.
class Core {
 public:
  static absl::StatusOr<std::unique_ptr<Core>> Create(const CpuConfig& config);
  ~Core();

  // Backend::Review() for every device.
  void ReviewRequests();

  const int64_t started_ns;
  const std::unique_ptr<Monitor> monitor;
  const std::unique_ptr<RingInbox> inbox;
  const std::unique_ptr<Pool> pool;
  const OffloadPlanning offload;
  const std::unique_ptr<Backend> cpu;
  Workers workers;
  OpRegistry ops{workers, [this] { named_models.RetryFailed(); }};
  Devices devices{*cpu, workers, ops, offload};
  Activity activity;
  Admission cpu_admission;
  Allocators allocators;
  Loans loans;
  SideThreads side_threads;
  Tenants tenants;
  ModelStore models{devices, side_threads};
  NamedModels named_models{models};
  Reaper reaper;
  Waiters waiters;
  StreamTimer stream_timer;
  SessionTable sessions{reaper};

 private:
  Core(std::unique_ptr<Monitor> observer, std::unique_ptr<RingInbox> rings,
       std::unique_ptr<Pool> threads, int fifo_priority);
};

}  // namespace nnmux
