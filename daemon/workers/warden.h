// Holds a worker to its WorkerLimits by looking at it. The kernel's own limits will not do:
// RLIMIT_DATA counts what a driver merely reserves, RLIMIT_NPROC counts all of a user's threads,
// and a daemon may have no control group to divide.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "daemon/config/config.h"
#include "daemon/workers/process_group.h"
#include "daemon/workers/scratch_folder.h"

namespace nnmux {

// What several workers hold of one thing. Thread-safe.
class JointUse {
 public:
  // Notes what `worker` holds now. Returns whether they are over `limit`, and it holds the most.
  bool IsToBlame(const void* worker, uint64_t bytes, uint64_t limit);
  void Forget(const void* worker);

 private:
  std::mutex mutex_;
  std::map<const void*, uint64_t> bytes_;
};

// Of the workers that have one set of limits between them.
struct SharedUse {
  JointUse memory;
  JointUse scratch;
};

// For one thread.
class Warden {
 public:
  // Between looks at a worker that is at work, and at one that is idle.
  static constexpr int64_t kInterval = 100'000'000;
  static constexpr int64_t kIdleInterval = 1'000'000'000;

  // With no `shared`, the worker has the limits to itself.
  Warden(const WorkerLimits& limits, std::shared_ptr<SharedUse> shared, pid_t worker,
         const ScratchFolder& scratch);
  Warden(const Warden&) = delete;
  Warden& operator=(const Warden&) = delete;
  ~Warden();

  // Why the worker must end, if it must. It goes on from "the worker".
  std::optional<std::string> Look();
  // Whether nothing had run since the look before the last.
  bool is_idle() const { return is_idle_; }

 private:
  void Measure();

  const WorkerLimits limits_;
  const std::shared_ptr<SharedUse> shared_;
  const pid_t worker_;
  const ScratchFolder& scratch_;
  ProcessGroup group_;

  int64_t cpu_time_ = 0;
  bool is_idle_ = false;
  ProcessGroup::Use use_;
  std::optional<uint64_t> scratch_bytes_ = 0;
  bool is_scratch_stale_ = false;
  int64_t count_scratch_at_ = 0;
};

}  // namespace nnmux
