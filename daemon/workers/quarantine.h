// Which models have killed a worker too often. Pure policy, told the time. Thread-safe.
#pragma once

#include <atomic>
#include <compare>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "exec/inheriting_mutex.h"

namespace nnmux {

// A model at work in a worker.
struct Suspect {
  auto operator<=>(const Suspect&) const = default;

  std::string model;   // Its digest; empty for work that is no model's.
  std::string tenant;  // Whose run it is, where tenants share the model. Empty for all of them.
};

class Quarantine {
 public:
  static constexpr int kStrikes = 3;
  // A record is forgotten after this long with no fault, so that a driver's rare crashes never add
  // up.
  static constexpr int64_t kMemory = int64_t{3600} * 1'000'000'000;
  static constexpr int kProbationRuns = 16;

  // A worker has died in the work of one of `suspects`. One alone gets a strike. Of several, only
  // those on probation do, and the others are put on it.
  void Blame(std::span<const Suspect> suspects, int64_t now);
  // FAILED_PRECONDITION if the model is quarantined for everybody, or for `tenant`.
  absl::Status Check(std::string_view model, std::string_view tenant, int64_t now) const;

  // Such a model's runs should have the worker to themselves, so that the next fault has one
  // suspect.
  bool IsOnProbation(std::string_view model, std::string_view tenant) const;
  void CountGoodRun(std::string_view model, std::string_view tenant);

  bool HasRecords(int64_t now);
  void Forgive();

 private:
  struct Record {
    Suspect suspect;
    int strikes = 0;
    int probation_runs = 0;
    int64_t last_fault = 0;
  };

  void Forget(int64_t now);

  mutable InheritingMutex mutex_;
  std::atomic<bool> is_empty_ = true;  // Spares ordinary runs the lock.
  std::vector<Record> records_;
};

}  // namespace nnmux
