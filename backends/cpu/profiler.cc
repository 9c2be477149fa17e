#include "backends/cpu/profiler.h"

#include "exec/spinner.h"

namespace nnmux {

void Profiler::BeginStep(const Operation& operation, bool first_of_operation) {
  if (first_of_operation) {
    const StepReport& report = operation.report;
    const auto [entry, added] =
        report_of_.emplace(Cat(operation.first_input, report.op, report.name), reports_.size());
    if (added) reports_.push_back(report);
    current_ = entry->second;
    ++reports_[current_].calls;
  }
  began_ = SteadyNanoseconds();
}

void Profiler::EndStep() {
  if (began_ != 0) reports_[current_].nanoseconds += SteadyNanoseconds() - std::exchange(began_, 0);
}

}  // namespace nnmux
