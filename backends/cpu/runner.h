#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/cpu/frame.h"
#include "backends/cpu/profiler.h"
#include "backends/cpu/stage_cache.h"

namespace nnmux {

// Takes one request at a time through its stages and loops, step by step. It owns all the working
// memory, and keeps it for the next request.
class Runner final : private FailureSink {
 public:
  explicit Runner(StageCache& stages) : stages_(stages) {}

  // `inputs` lack their data, which the request has.
  void Begin(const std::shared_ptr<const Stage>& first, std::span<const TensorView> inputs,
             Request& request);
  bool is_running() const { return request_ != nullptr; }
  // As Job::Advance(), but it also stops at a stage that is not in the cache. Plan() makes that, on
  // any thread, and the run can go on.
  Job::Next Advance();
  bool needs_planning() const { return unplanned_.has_value(); }
  void Plan();
  // Ends the run, finished or not.
  absl::Status End();

  // An empty step. It hands the thread back to the pool between stages, so that even a Loop with no
  // work in it can be preempted and cancelled.
  static Job::Next Pause();

  size_t reserved_bytes() const;

 private:
  // Where the run stopped for want of a stage.
  struct Unplanned {
    const Program* program;  // Null for the body of a Loop that does not iterate.
    int loop_depth;
  };

  // Keeps the first failure. From any thread.
  void Fail(absl::Status status) override;
  void FailIf(absl::Status status);

  // These enter a frame above the others, with `values_` as its inputs.
  absl::Status Push(std::shared_ptr<const Stage> stage, int loop_depth);
  absl::Status Push(const Program& program, int loop_depth);
  absl::Status PrepareOutputs(const Schedule& schedule);

  // Goes on from the top frame, whose schedule has ended. Sets `done_` at the end of the run.
  absl::Status Continue();
  absl::Status ContinueLoop();

  Frame& top() { return *frames_[depth_ - 1]; }
  void PopTo(int depth);

  StageCache& stages_;
  std::vector<std::unique_ptr<Frame>> frames_;
  int depth_ = 0;
  size_t live_bytes_ = 0;
  std::vector<TensorView> values_;
  std::string key_;

  Request* request_ = nullptr;
  std::optional<Profiler> profiler_;
  const Operation* running_ = nullptr;
  std::optional<Unplanned> unplanned_;
  bool may_plan_ = false;
  bool done_ = false;
  std::atomic<bool> failed_ = false;
  absl::Status failure_;
};

}  // namespace nnmux
