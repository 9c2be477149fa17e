#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "daemon/config/config.h"
#include "daemon/core/reaper.h"
#include "daemon/models/model_version.h"
#include "exec/semaphore.h"

namespace nnmux {

// The thread that suspends models that are idle or over the budget, and that answers the deadlines
// and cancellations of requests whose model is waking. It sleeps until one of those is due.
// Thread-safe.
class ModelKeeper {
 public:
  ModelKeeper();
  ~ModelKeeper();

  void Configure(const ModelsConfig& config);
  void Add(std::weak_ptr<ModelVersion> version);
  // Says that something may be due sooner than it was. Never blocks.
  void Review();

  // Ends the seat's waiting request if it is cancelled or its deadline passes. Pool threads call
  // it.
  void Attend(std::shared_ptr<Seat> seat);

  // Frees what suspensions and reloads leave.
  Reaper& reaper() { return reaper_; }
  ModelCounts& counts() { return counts_; }
  uint64_t resident_bytes();

 private:
  std::vector<std::shared_ptr<ModelVersion>> Versions();
  void Run();
  // Each returns when it is next due.
  int64_t SuspendWhatIsDue(int64_t now);
  int64_t EndOverdueRequests(int64_t now);

  ModelCounts counts_;
  Reaper reaper_;
  Semaphore news_;
  std::atomic<bool> must_review_ = false;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;
  ModelsConfig config_;
  std::vector<std::weak_ptr<ModelVersion>> versions_;

  InheritingMutex arrivals_mutex_;
  std::vector<std::shared_ptr<Seat>> arrivals_;
  std::set<std::shared_ptr<Seat>> attended_;  // The thread's own.

  std::thread thread_;
};

}  // namespace nnmux
