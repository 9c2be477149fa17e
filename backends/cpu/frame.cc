#include "backends/cpu/frame.h"

#include <algorithm>

namespace nnmux {
namespace {

// Other threads have these tables in their caches from the last run. Writing what is already there
// would make them miss on every step.
template <typename T>
void Update(T& place, T value) {
  if (place != value) place = value;
}

}  // namespace

absl::Status Frame::Enter(std::shared_ptr<const Stage> stage, std::span<const TensorView> inputs,
                          std::span<const Request::Output> outputs, FailureSink& failures) {
  stage_ = std::move(stage);
  const Schedule& schedule = stage_->schedule;
  if (arena_.data() == nullptr || arena_.size() < schedule.arena_bytes) {
    arena_ = {};
    NNMUX_ASSIGN_OR_RETURN(arena_, AlignedBytes::Allocate(schedule.arena_bytes));
  }
  inputs_.clear();
  for (const TensorView& input : inputs) inputs_.push_back(input.data);
  outputs_ = outputs;

  operands_.resize(schedule.operands.size());
  for (size_t index = 0; index < operands_.size(); ++index) {
    // Only outputs are written through these.
    Update<void*>(operands_[index], const_cast<std::byte*>(Address(schedule.operands[index])));
  }
  tasks_.resize(schedule.operations.size());
  for (size_t index = 0; index < tasks_.size(); ++index) {
    const Operation& operation = schedule.operations[index];
    Task& task = tasks_[index];
    Update<const void* const*>(task.inputs, operands_.data() + operation.first_input);
    Update<void* const*>(task.outputs, operands_.data() + operation.first_output);
    Update<void*>(task.node_memory, arena_.data() + operation.scratch_offset);
    Update(task.failures, &failures);
  }
  operation_ = 0;
  next_step_ = 0;
  return absl::OkStatus();
}

Job::Next Frame::NextStep() {
  for (; operation_ < tasks_.size(); ++operation_, next_step_ = 0) {
    const Work& work = operation().work;
    if (next_step_ < work.steps.size()) {
      return {&work.steps[next_step_++], &tasks_[operation_], work.local_bytes};
    }
  }
  return {};
}

void Frame::AppendResults(std::vector<TensorView>& results, size_t first, size_t count) const {
  const auto wanted = std::span(stage_->schedule.results).subspan(first);
  for (const Schedule::Result& result : wanted.first(std::min(count, wanted.size()))) {
    results.push_back({result.type, result.shape, Address(result.location)});
  }
}

const std::byte* Frame::Address(Location location) const {
  switch (location.space) {
    case Location::Space::kConstant:
      return stage_->schedule.constants[location.position].data();
    case Location::Space::kArena:
      return arena_.data() + location.position;
    case Location::Space::kInput:
      return inputs_[location.position];
    case Location::Space::kOutput:
      return outputs_[location.position].data;
    case Location::Space::kNowhere:
      break;
  }
  return nullptr;
}

}  // namespace nnmux
