#include "backends/ops/run.h"

#include <algorithm>
#include <mutex>

#include "backends/ops/guarded.h"
#include "exec/inheriting_mutex.h"
#include "exec/spinner.h"

namespace nnmux::ops {
namespace {

using Slot = Schedule::Slot;

StepReport ReportOf(const Schedule::Step& step, int64_t nanoseconds) {
  StepReport report{.name = step.bound->node->name,
                    .op = step.bound->spec.op,
                    .tasks = 1,
                    .calls = 1,
                    .nanoseconds = nanoseconds};
  for (const OpTensor& input : step.call.inputs) {
    if (input.type != ElementType::kUndefined && !input.is_constant) {
      report.input_shapes.push_back(input.shape);
    }
  }
  for (const OpTensor& output : step.call.outputs) report.output_shapes.push_back(output.shape);
  return report;
}

class OpsExecution final : public Execution {
 public:
  OpsExecution(std::shared_ptr<const Schedule> schedule, Instances instances)
      : schedule_(std::move(schedule)), instances_(std::move(instances)) {
    calls_.reserve(schedule_->steps.size());
    for (const Schedule::Step& step : schedule_->steps) calls_.push_back(step.call);
  }

  void Start(Request& request) override {
    request.started_ns = SteadyNanoseconds();
    request.Complete(Guarded([&] { return Run(request); }));
  }

 private:
  const Graph& graph() const { return schedule_->bound->graph; }

  absl::Status Run(Request& request) {
    const Values& outputs = graph().outputs();
    for (size_t index = 0; index < outputs.size(); ++index) {
      request.outputs[index].shape = schedule_->slots[outputs[index]->id].tensor.shape;
    }
    NNMUX_RETURN_IF_ERROR(FitOutputs(request, [&](size_t index) { return outputs[index]->type; }));
    NNMUX_RETURN_IF_ERROR(SetUp());
    for (size_t index = 0; index < request.inputs.size(); ++index) {
      const Slot& slot = schedule_->slots[graph().inputs()[index]->id];
      if (slot.in != Slot::In::kArena) continue;
      std::copy_n(request.inputs[index], slot.tensor.byte_size(), AddressOf(slot, request));
    }
    for (size_t index = 0; index < calls_.size(); ++index) {
      if (index > 0) request.MakeWay();
      if (!request.IsCancelled()) NNMUX_RETURN_IF_ERROR(RunStep(index, request));
      // An operator may have seen it too, and left its work undone.
      if (request.IsCancelled()) return absl::CancelledError("the run was cancelled");
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      const Slot& slot = schedule_->slots[outputs[index]->id];
      if (slot.in == Slot::In::kOutput) continue;
      std::copy_n(AddressOf(slot, request), slot.tensor.byte_size(), request.outputs[index].data);
    }
    return absl::OkStatus();
  }

  // In the first run, by when the daemon has charged for the memory.
  absl::Status SetUp() {
    if (arena_ == nullptr && schedule_->arena_bytes > 0) {
      NNMUX_ASSIGN_OR_RETURN(arena_, CreateBuffer(schedule_->arena_bytes, "nnmux-ops"));
    }
    while (instances_.size() < calls_.size()) {
      NNMUX_ASSIGN_OR_RETURN(auto instance, schedule_->steps[instances_.size()].Instantiate());
      instances_.push_back(std::move(instance));
    }
    return absl::OkStatus();
  }

  absl::Status RunStep(size_t index, Request& request) {
    const Schedule::Step& step = schedule_->steps[index];
    OpCall& call = calls_[index];
    Locate(step.bound->node->inputs, call.inputs, request);
    Locate(step.bound->node->outputs, call.outputs, request);
    const int64_t began = request.profile != nullptr ? SteadyNanoseconds() : 0;
    const absl::Status status = Guarded([&] { return instances_[index]->Compute(call, request); });
    if (request.profile != nullptr) {
      request.profile->push_back(ReportOf(step, SteadyNanoseconds() - began));
    }
    return step.bound->Named(status);
  }

  void Locate(const Values& values, std::vector<OpTensor>& tensors, const Request& request) const {
    for (size_t index = 0; index < values.size(); ++index) {
      if (values[index] == nullptr || values[index]->constant) continue;
      const Slot& slot = schedule_->slots[values[index]->id];
      OpTensor& tensor = tensors[index];
      tensor.data = AddressOf(slot, request);
      // The request keeps its buffers until it is complete.
      tensor.buffer =
          slot.in == Slot::In::kArena ? arena_.get() : request.BufferAt(tensor.data).get();
    }
  }

  std::byte* AddressOf(const Slot& slot, const Request& request) const {
    switch (slot.in) {
      case Slot::In::kArena:
        return arena_ != nullptr ? arena_->bytes().data() + slot.at : nullptr;
      case Slot::In::kInput:
        return const_cast<std::byte*>(request.inputs[slot.at]);
      case Slot::In::kOutput:
        return request.outputs[slot.at].data;
      case Slot::In::kConstant:
        break;
    }
    return slot.tensor.data;
  }

  const std::shared_ptr<const Schedule> schedule_;
  std::vector<OpCall> calls_;
  std::unique_ptr<Buffer> arena_;
  Instances instances_;
};

class OpsPlan final : public Plan {
 public:
  OpsPlan(Schedule schedule, Instances instances)
      : schedule_(std::make_shared<Schedule>(std::move(schedule))),
        kept_bytes_(schedule_->arena_bytes),
        spare_(std::move(instances)) {
    for (const Value* output : schedule_->bound->graph.outputs()) {
      output_shapes_.emplace_back(schedule_->slots[output->id].tensor.shape);
    }
    for (const auto& instance : spare_) kept_bytes_ += instance->kept_bytes();
  }

  const std::vector<std::optional<Shape>>& output_shapes() const override { return output_shapes_; }
  // The arena is kept, so that devices' imports of it last.
  size_t arena_bytes() const override { return 0; }
  size_t kept_bytes() const override { return kept_bytes_; }

  std::unique_ptr<Execution> NewExecution() const override {
    return std::make_unique<OpsExecution>(schedule_, TakeSpare());
  }

 private:
  Instances TakeSpare() const {
    const std::lock_guard lock(mutex_);
    return std::exchange(spare_, {});
  }

  const std::shared_ptr<const Schedule> schedule_;
  std::vector<std::optional<Shape>> output_shapes_;
  size_t kept_bytes_;
  mutable InheritingMutex mutex_;
  mutable Instances spare_;
};

}  // namespace

std::shared_ptr<const Plan> MakePlan(Schedule schedule, Instances instances) {
  return std::make_shared<OpsPlan>(std::move(schedule), std::move(instances));
}

}  // namespace nnmux::ops
