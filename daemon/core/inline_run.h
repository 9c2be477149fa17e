#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "daemon/core/arguments.h"
#include "daemon/core/invocation.h"
#include "exec/semaphore.h"

namespace nnmux {

// A request whose tensors travel inside messages. One thread uses it, and waits while it runs.
class InlineRun final : public Invocation {
 public:
  // The outputs may total `output_limit` bytes, which are added to `charge`.
  InlineRun(Core& core, Requester requester, Target target, Charge charge, size_t output_limit)
      : Invocation(core, std::move(requester), std::move(target)),
        charge_(std::move(charge)),
        output_limit_(output_limit) {}

  // Checks the inputs and plans. `data` matches `arguments`, and must outlive the runs.
  absl::Status Prepare(std::span<const Argument> arguments, std::span<const std::string_view> data);

  // On the steady clock, for all later runs.
  void set_deadline(int64_t time) { deadline_ = time; }

  // `abandoned` is asked now and then, and cancels the run by returning true.
  absl::Status Run(const std::function<bool()>& abandoned,
                   std::vector<StepReport>* steps = nullptr);

  // These describe the last run.
  const Shape& output_shape(size_t index) const { return output(index).shape; }
  std::string TakeOutput(size_t index);
  const RunRecord& record() const { return record_; }

 private:
  absl::Status Reserve(size_t index, size_t bytes);
  bool Grow(size_t place, size_t bytes) override;
  void OnResult(absl::Status status, const RunRecord& record) override;

  Charge charge_;
  const size_t output_limit_;
  int64_t deadline_ = kNever;
  std::vector<std::string> storage_;
  size_t output_bytes_ = 0;
  absl::Status growth_failure_;
  RunRecord record_;
  absl::Status result_;
  Semaphore completed_;
};

}  // namespace nnmux
