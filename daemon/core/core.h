#pragma once

#include <memory>
#include <string>

#include "daemon/core/activity.h"
#include "daemon/core/model_store.h"
#include "daemon/core/named_models.h"
#include "daemon/core/quota.h"
#include "daemon/core/reaper.h"
#include "daemon/core/ring_inbox.h"
#include "daemon/core/session_table.h"
#include "exec/pool.h"

namespace nnmux {

// The CPUs in this process's affinity mask.
int AvailableCores();

// All that the front doors share. Each part is thread-safe, and needs only those before it.
// Before it is destroyed, every session must be closed and `activity` idle.
class Core {
 public:
  static absl::StatusOr<std::unique_ptr<Core>> Create(int threads);

  const int64_t started_ns;
  const std::unique_ptr<RingInbox> inbox;
  const std::unique_ptr<Pool> pool;
  const std::unique_ptr<Backend> cpu;
  Activity activity;
  UserAccounts users;
  ModelStore models{*cpu};
  NamedModels named_models{models};
  Reaper reaper;
  SessionTable sessions{users, reaper};

 private:
  Core(std::unique_ptr<RingInbox> rings, std::unique_ptr<Pool> threads);
};

}  // namespace nnmux
