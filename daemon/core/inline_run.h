#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "daemon/core/arguments.h"
#include "daemon/core/quota.h"

namespace nnmux {

// A request whose tensors travel inside messages. One thread uses it, and waits while it runs.
class InlineRun final : private Request {
 public:
  // The outputs may total `output_limit` bytes, which are added to `charge`.
  InlineRun(std::shared_ptr<const CompiledModel> model, Charge charge, size_t output_limit)
      : model_(std::move(model)), charge_(std::move(charge)), output_limit_(output_limit) {}

  // Checks the inputs and plans. `data` matches `arguments`, and must outlive the runs.
  absl::Status Prepare(std::span<const Argument> arguments, std::span<const std::string_view> data);

  // `abandoned` is asked now and then, and cancels the run by returning true.
  absl::Status Run(const std::function<bool()>& abandoned,
                   std::vector<StepReport>* steps = nullptr);

  const CompiledModel& model() const { return *model_; }
  const Plan& plan() const { return *plan_; }

  // These describe the last run.
  const Shape& output_shape(size_t index) const { return outputs[index].shape; }
  std::string TakeOutput(size_t index);
  int64_t submitted() const { return submitted_ns_; }
  int64_t started() const { return started_ns; }
  int64_t finished() const { return finished_ns_; }

 private:
  absl::Status Reserve(size_t output, size_t bytes);
  bool Grow(size_t output, size_t bytes) override;
  void Complete(absl::Status status) override;

  const std::shared_ptr<const CompiledModel> model_;
  Charge charge_;
  const size_t output_limit_;
  std::shared_ptr<const Plan> plan_;
  std::unique_ptr<Execution> execution_;
  std::vector<std::string> storage_;
  size_t output_bytes_ = 0;
  absl::Status growth_failure_;
  int64_t submitted_ns_ = 0;
  int64_t finished_ns_ = 0;

  std::mutex mutex_;
  std::condition_variable completed_;
  std::optional<absl::Status> result_;
};

}  // namespace nnmux
