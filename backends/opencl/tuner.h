#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "backends/opencl/schedule.h"

namespace nnmux::opencl {

// Chooses among the methods of a node, by timing them once for each geometry. Thread-safe.
class Tuner {
 public:
  // An operation of a schedule, and what else it could be.
  struct Question {
    size_t operation = 0;
    Methods methods;
  };

  // `cache` may be null.
  Tuner(const Device& device, Programs& programs, const Settings& settings, CompileCache* cache);

  // What a model may spend on tuning, over all its plans.
  int64_t budget_nanoseconds() const { return budget_nanoseconds_; }

  // The method that the settings name, else the one that was fastest, else the first that can run.
  absl::StatusOr<Operation> Choose(const Methods& methods);
  // Whether Tune() would have something to find out.
  bool IsOpen(const Methods& methods);
  // Times the methods, of the longest operations first, and puts the fastest into `schedule`, which
  // is otherwise complete. It takes its time from `nanoseconds_left`, and stops when that is spent.
  // What it cannot time stays as it is.
  void Tune(std::vector<Question> questions, Schedule& schedule,
            std::atomic<int64_t>& nanoseconds_left);

 private:
  std::string KeyOf(const Methods& methods) const;
  // Empty if there is none.
  std::string Recall(const Methods& methods);
  void Remember(const Methods& methods, const std::string& fastest);
  void Save();

  const Device& device_;
  Programs& programs_;
  const Settings& settings_;
  CompileCache* const cache_;
  const int64_t budget_nanoseconds_;
  std::mutex timing_mutex_;  // Two at once would time each other.
  std::mutex mutex_;
  std::map<std::string, std::string> fastest_;
};

}  // namespace nnmux::opencl
