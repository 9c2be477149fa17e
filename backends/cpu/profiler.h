#pragma once

#include <unordered_map>
#include <vector>

#include "backends/cpu/schedule.h"

namespace nnmux {

// Adds up the time of each operation of one run.
class Profiler {
 public:
  explicit Profiler(std::vector<StepReport>& reports) : reports_(reports) {}

  void BeginStep(const Operation& operation, bool first_of_operation);
  // Does nothing if no step has begun.
  void EndStep();

 private:
  std::vector<StepReport>& reports_;
  // A Loop comes back to the same operations.
  std::unordered_map<std::string, size_t> report_of_;
  size_t current_ = 0;
  int64_t began_ = 0;
};

}  // namespace nnmux
