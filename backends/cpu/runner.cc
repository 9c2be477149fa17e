#include "backends/cpu/runner.h"

#include "exec/spinner.h"

namespace nnmux {
namespace {

// What a run holds while it is in a stage. The first belongs to the plan, but later ones stay alive
// for the run alone, and each has a copy of all the nodes still to come.
size_t HeldBytes(const Stage& stage, int depth) {
  return stage.schedule.arena_bytes + (depth > 0 ? stage.own_bytes : 0);
}

}  // namespace

Job::Next Runner::Pause() {
  static const auto* const kStep = new Step{1, [](const Task&) {}};
  static constexpr Task kTask;
  return {kStep, &kTask};
}

void Runner::Begin(const std::shared_ptr<const Stage>& first, std::span<const TensorView> inputs,
                   Request& request) {
  request_ = &request;
  request.started_ns = SteadyNanoseconds();
  if (request.profile != nullptr) profiler_.emplace(*request.profile);
  done_ = false;
  values_.assign(inputs.begin(), inputs.end());
  for (size_t index = 0; index < values_.size(); ++index)
    values_[index].data = request.inputs[index];
  FailIf(Push(first, /*loop_depth=*/-1));
}

Job::Next Runner::Advance() {
  if (profiler_) profiler_->EndStep();
  if (request_->IsCancelled()) Fail(absl::CancelledError("the request was cancelled"));
  if (failed_) return {};
  if (const Job::Next next = top().NextStep(); next.step != nullptr) {
    running_ = &top().operation();
    if (profiler_) profiler_->BeginStep(*running_, top().at_first_step());
    return next;
  }
  running_ = nullptr;
  FailIf(Continue());
  return failed_ || done_ || unplanned_ ? Job::Next() : Pause();
}

void Runner::Plan() {
  const Unplanned unplanned = *std::exchange(unplanned_, std::nullopt);
  may_plan_ = true;
  FailIf(unplanned.program != nullptr ? Push(*unplanned.program, unplanned.loop_depth)
                                      : ContinueLoop());
  may_plan_ = false;
}

absl::Status Runner::End() {
  absl::Status status = std::exchange(failure_, absl::OkStatus());
  if (!status.ok() && running_ != nullptr && !absl::IsCancelled(status)) {
    // OUT_OF_RANGE tells the caller that an output needs more room.
    if (absl::IsOutOfRange(status)) status = Invalid(status.message());
    status = WithContext(status, NodeLabel(running_->report.name, running_->report.op));
  }
  PopTo(0);
  request_ = nullptr;
  unplanned_.reset();
  may_plan_ = false;
  profiler_.reset();
  running_ = nullptr;
  failed_.store(false, std::memory_order_relaxed);
  return status;
}

void Runner::Fail(absl::Status status) {
  if (!failed_.exchange(true)) failure_ = std::move(status);
}

void Runner::FailIf(absl::Status status) {
  if (!status.ok()) Fail(std::move(status));
}

absl::Status Runner::Continue() {
  Frame& frame = top();
  const Stage& stage = frame.stage();
  values_.clear();
  if (stage.loop) {
    frame.AppendResults(values_, 0, stage.loop->input_count);
    NNMUX_RETURN_IF_ERROR(WithContext(frame.loop.Begin(*stage.loop, values_), stage.loop->label));
    return ContinueLoop();
  }
  if (!stage.rest && frame.loop_depth < 0) {
    done_ = true;
    return absl::OkStatus();
  }
  frame.AppendResults(values_);
  if (stage.rest) return Push(*stage.rest, frame.loop_depth);

  Frame& owner = *frames_[frame.loop_depth];
  NNMUX_RETURN_IF_ERROR(WithContext(owner.loop.EndIteration(values_), owner.stage().loop->label));
  PopTo(frame.loop_depth + 1);
  return ContinueLoop();
}

absl::Status Runner::ContinueLoop() {
  Frame& frame = top();
  const Stage::Loop& loop = *frame.stage().loop;
  values_.assign(frame.loop.body_inputs().begin(), frame.loop.body_inputs().end());
  if (frame.loop.Continues()) return Push(loop.body, /*loop_depth=*/depth_ - 1);
  if (!frame.loop.HasIterated()) {
    // A body that never runs may well not suit these shapes, which is no error.
    const auto body = stages_.Get(loop.body, values_, key_, may_plan_);
    if (body.ok() && *body == nullptr) {
      unplanned_ = {nullptr, -1};
      return absl::OkStatus();
    }
    if (body.ok()) frame.loop.SetEmptyScanShapes((*body)->output_shapes);
  }
  values_.clear();
  frame.loop.AppendOutputs(values_);
  frame.AppendResults(values_, loop.input_count);
  return Push(*frame.stage().rest, frame.loop_depth);
}

absl::Status Runner::Push(const Program& program, int loop_depth) {
  NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<const Stage> stage,
                         stages_.Get(program, values_, key_, may_plan_));
  if (stage != nullptr) return Push(std::move(stage), loop_depth);
  unplanned_ = {&program, loop_depth};
  return absl::OkStatus();
}

absl::Status Runner::Push(std::shared_ptr<const Stage> stage, int loop_depth) {
  const size_t held_bytes = HeldBytes(*stage, depth_);
  size_t working_bytes = live_bytes_ + held_bytes;
  for (int depth = loop_depth; depth >= 0; depth = frames_[depth]->loop_depth)
    working_bytes += frames_[depth]->loop.used_bytes();
  if (working_bytes > kMaxArenaBytes)
    return OverLimit("working memory is over the limit of ", kMaxArenaBytes >> 30, " GiB");
  NNMUX_RETURN_IF_ERROR(request_->ReserveWorkingMemory(working_bytes));
  if (!stage->rest && loop_depth < 0) NNMUX_RETURN_IF_ERROR(PrepareOutputs(stage->schedule));
  if (std::ssize(frames_) == depth_) frames_.push_back(std::make_unique<Frame>());
  ++depth_;
  live_bytes_ += held_bytes;
  top().loop_depth = loop_depth;
  return top().Enter(std::move(stage), values_, request_->outputs, *this);
}

absl::Status Runner::PrepareOutputs(const Schedule& schedule) {
  std::vector<Request::Output>& outputs = request_->outputs;
  for (size_t index = 0; index < outputs.size(); ++index) {
    outputs[index].shape = schedule.results[index].shape;
  }
  return FitOutputs(*request_, [&](size_t index) { return schedule.results[index].type; });
}

void Runner::PopTo(int depth) {
  for (; depth_ > depth; --depth_) {
    live_bytes_ -= HeldBytes(top().stage(), depth_ - 1);
    top().Leave();
  }
}

size_t Runner::reserved_bytes() const {
  size_t bytes = 0;
  for (const std::unique_ptr<Frame>& frame : frames_) bytes += frame->reserved_bytes();
  return bytes;
}

}  // namespace nnmux
