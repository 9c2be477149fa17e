// What a worker holds for the daemon, under the daemon's numbers.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "backends/worker/protocol.h"
#include "exec/inheriting_mutex.h"
#include "shm/buffer.h"

namespace nnmux::worker {

// Thread-safe.
template <typename T>
class Table {
 public:
  void Add(uint64_t number, std::shared_ptr<T> object) {
    const std::lock_guard lock(mutex_);
    objects_.emplace(number, std::move(object));
  }
  // The daemon names only what is there.
  std::shared_ptr<T> At(uint64_t number) const {
    const std::lock_guard lock(mutex_);
    return objects_.at(number);
  }
  void Remove(uint64_t number) {
    typename decltype(objects_)::node_type removed;  // Destroyed after the lock is released.
    const std::lock_guard lock(mutex_);
    removed = objects_.extract(number);
  }

 private:
  mutable InheritingMutex mutex_;
  std::map<uint64_t, std::shared_ptr<T>> objects_;
};

struct HeldPlan {
  std::shared_ptr<const Plan> plan;
  // By LaneSpec::slot. Each is made by its first run.
  std::array<std::unique_ptr<Execution>, kMostCores> executions;
};

struct Objects {
  Table<const Executable> models;
  Table<HeldPlan> plans;
  Table<const Buffer> buffers;
};

}  // namespace nnmux::worker
