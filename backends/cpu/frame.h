#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/loop_state.h"
#include "backends/cpu/stage.h"
#include "exec/job.h"

namespace nnmux {

// One stage as it runs: its arena, the addresses of its operands and how far it has got. A frame is
// reused for stage after stage, and its memory only grows.
class Frame {
 public:
  // The data of `inputs` must stay valid until Leave(), and `outputs` be large enough.
  absl::Status Enter(std::shared_ptr<const Stage> stage, std::span<const TensorView> inputs,
                     std::span<const Request::Output> outputs, FailureSink& failures);
  void Leave() { stage_ = nullptr; }

  // Moves on to the next step; a null step at the end.
  Job::Next NextStep();
  // The operation that the last step belongs to.
  const Operation& operation() const { return stage_->schedule.operations[operation_]; }
  bool at_first_step() const { return next_step_ == 1; }

  // Appends the schedule's results from `first` on, at most `count` of them.
  void AppendResults(std::vector<TensorView>& results, size_t first = 0,
                     size_t count = SIZE_MAX) const;

  const Stage& stage() const { return *stage_; }
  size_t reserved_bytes() const { return arena_.size() + loop.reserved_bytes(); }

  LoopState loop;
  // The depth of the frame whose Loop this stage is part of the body of, or -1.
  int loop_depth = -1;

 private:
  const std::byte* Address(Location location) const;

  std::shared_ptr<const Stage> stage_;
  AlignedBytes arena_;
  std::vector<const std::byte*> inputs_;
  std::span<const Request::Output> outputs_;
  std::vector<void*> operands_;
  std::vector<Task> tasks_;  // One for each operation.
  size_t operation_ = 0;
  size_t next_step_ = 0;
};

}  // namespace nnmux
