#include "backends/pipeline.h"

#include <algorithm>
#include <numeric>

#include "backends/pipeline_run.h"

namespace nnmux {
namespace {

// Enough for any vector load, and for a device that maps the buffer.
constexpr size_t kTensorAlignment = 256;

size_t RoomFor(size_t bytes) { return (bytes / kTensorAlignment + 1) * kTensorAlignment; }

class PipelineExecutable final : public Executable {
 public:
  PipelineExecutable(Pipeline pipeline, OffloadPlanning offload)
      : pipeline_(std::make_shared<const Pipeline>(std::move(pipeline))),
        offload_(std::move(offload)) {}

  absl::StatusOr<std::shared_ptr<const Plan>> Specialize(
      std::span<const Shape> input_shapes) const override;

  size_t weight_bytes() const override {
    return std::accumulate(pipeline_->parts.begin(), pipeline_->parts.end(), size_t{0},
                           [](size_t bytes, const Pipeline::Part& part) {
                             return bytes + part.executable->weight_bytes();
                           });
  }

 private:
  const std::shared_ptr<const Pipeline> pipeline_;
  const OffloadPlanning offload_;
};

class PipelinePlan final : public Plan {
 public:
  explicit PipelinePlan(std::shared_ptr<const PipelineLayout> layout) : layout_(std::move(layout)) {
    for (const size_t tensor : layout_->pipeline->outputs) {
      output_shapes_.push_back(layout_->tensors[tensor].shape);
    }
    kept_bytes_ = layout_->shared_bytes;
    for (const std::shared_ptr<const Plan>& plan : layout_->plans) {
      if (plan == nullptr) continue;
      arena_bytes_ = std::max(arena_bytes_, plan->arena_bytes());
      kept_bytes_ += plan->kept_bytes();
    }
  }

  const std::vector<std::optional<Shape>>& output_shapes() const override { return output_shapes_; }
  size_t arena_bytes() const override { return arena_bytes_; }
  size_t kept_bytes() const override { return kept_bytes_; }
  std::unique_ptr<Execution> NewExecution() const override { return NewPipelineRun(layout_); }

 private:
  const std::shared_ptr<const PipelineLayout> layout_;
  std::vector<std::optional<Shape>> output_shapes_;
  size_t arena_bytes_ = 0;
  size_t kept_bytes_ = 0;
};

// Null if a shape that the part needs depends on the data.
absl::StatusOr<std::shared_ptr<const Plan>> PlanPart(const Pipeline::Part& part,
                                                     std::span<const PipelineLayout::Slot> slots) {
  std::vector<Shape> shapes;
  for (const size_t tensor : part.inputs) {
    if (!slots[tensor].shape) return nullptr;
    shapes.push_back(*slots[tensor].shape);
  }
  return part.executable->Specialize(shapes);
}

absl::StatusOr<std::shared_ptr<const Plan>> PipelineExecutable::Specialize(
    std::span<const Shape> input_shapes) const {
  if (input_shapes.size() != pipeline_->input_count) {
    return Invalid("there are ", input_shapes.size(), " inputs, expected ", pipeline_->input_count);
  }
  auto layout = std::make_shared<PipelineLayout>();
  layout->pipeline = pipeline_;
  layout->offload = offload_;
  std::vector<PipelineLayout::Slot>& slots = layout->tensors;
  slots.resize(pipeline_->types.size());
  for (size_t index = 0; index < input_shapes.size(); ++index) {
    slots[index].shape = input_shapes[index];
  }
  for (size_t index = 0; index < pipeline_->outputs.size(); ++index) {
    slots[pipeline_->outputs[index]].output = index;
  }
  for (const Pipeline::Part& part : pipeline_->parts) {
    NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<const Plan> plan, PlanPart(part, slots));
    for (size_t index = 0; plan != nullptr && index < part.outputs.size(); ++index) {
      PipelineLayout::Slot& slot = slots[part.outputs[index]];
      slot.shape = plan->output_shapes()[index];
      if (!slot.shape || slot.output) continue;
      slot.offset = layout->shared_bytes;
      slot.bytes = ByteSize(pipeline_->types[part.outputs[index]], *slot.shape);
      layout->shared_bytes += RoomFor(slot.bytes);
    }
    layout->plans.push_back(std::move(plan));
  }
  for (size_t index = pipeline_->input_count; index < slots.size(); ++index) {
    PipelineLayout::Slot& slot = slots[index];
    if (slot.shape && !slot.output)
      slot.reversed_offset = layout->shared_bytes - slot.offset - RoomFor(slot.bytes);
  }
  return std::make_shared<PipelinePlan>(std::move(layout));
}

}  // namespace

std::shared_ptr<const Executable> MakePipeline(Pipeline pipeline, OffloadPlanning offload) {
  return std::make_shared<PipelineExecutable>(std::move(pipeline), std::move(offload));
}

}  // namespace nnmux
