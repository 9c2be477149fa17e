#include "backends/pipeline_run.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <functional>

#include "shm/buffer.h"

namespace nnmux {
namespace {

// Memory for shapes that depend on the data is charged only during a run. This much may stay for
// the next, which covers lists of detections.
constexpr size_t kMostUnchargedBytes = size_t{256} << 10;
// Each buffer is an fd. At this size an idle execution keeps eight at most, and the limit on
// working memory bounds those of runs.
constexpr size_t kLeastGrownBytes = size_t{32} << 10;

// Its pages go too, although a worker may keep it mapped until the part's next run.
void Discard(std::shared_ptr<Buffer>& buffer) {
  if (buffer != nullptr) madvise(buffer->bytes().data(), buffer->bytes().size(), MADV_REMOVE);
  buffer = nullptr;
}

bool Contains(const Buffer* buffer, const std::byte* address) {
  if (buffer == nullptr) return false;
  const std::span<const std::byte> bytes = buffer->bytes();
  return std::less_equal()(bytes.data(), address) &&
         std::less()(address, bytes.data() + bytes.size());
}

// It is also the request of whichever part is running.
class PipelineRun final : public Execution, private Request {
 public:
  explicit PipelineRun(std::shared_ptr<const PipelineLayout> layout);

  void Start(Request& whole) override;

 private:
  struct Stage {
    std::vector<Shape> input_shapes;  // Those of `execution`, if they depend on the data.
    size_t kept_bytes = 0;            // Likewise.
    std::unique_ptr<Execution> execution;
    std::vector<Output> outputs;  // Lent to the request while the part runs.
  };
  struct Place {
    const std::byte* data = nullptr;
    Shape shape;
    // For a size that depends on the data, or an output that does not fit the caller's room.
    std::shared_ptr<Buffer> grown;
  };

  const Pipeline& pipeline() const { return *layout_->pipeline; }
  const Pipeline::Part& part() const { return pipeline().parts[current_]; }

  absl::Status AllocateShared();
  // Plans the current part, if need be, and starts it.
  void Advance();
  absl::Status Replan();
  void StartPart();
  void PlaceOutput(size_t tensor, Output& output) const;
  void Finish(absl::Status status);
  absl::Status CheckOutputsFit() const;
  size_t GrownBytes() const;

  bool Grow(size_t output, size_t bytes) override;
  absl::Status ReserveWorkingMemory(size_t bytes) override;
  std::shared_ptr<const Buffer> BufferAt(const std::byte* address) const override;
  void Complete(absl::Status status) override;

  const std::shared_ptr<const PipelineLayout> layout_;
  std::shared_ptr<Buffer> shared_;
  std::vector<Stage> stages_;
  std::vector<Place> places_;

  Request* whole_ = nullptr;
  size_t current_ = 0;
  bool is_reversed_ = false;
  size_t part_bytes_ = 0;
  size_t first_report_ = 0;
  absl::Status growth_failure_;
};

PipelineRun::PipelineRun(std::shared_ptr<const PipelineLayout> layout)
    : layout_(std::move(layout)),
      stages_(pipeline().parts.size()),
      places_(pipeline().types.size()) {
  for (size_t index = 0; index < stages_.size(); ++index) {
    const Pipeline::Part& each = pipeline().parts[index];
    Stage& stage = stages_[index];
    if (layout_->plans[index]) stage.execution = layout_->plans[index]->NewExecution();
    stage.outputs.resize(each.outputs.size());
    for (Output& output : stage.outputs) output.shape.reserve(kMaxRank);
    inputs.reserve(each.inputs.size());
  }
  for (size_t tensor = 0; tensor < places_.size(); ++tensor) {
    places_[tensor].shape = layout_->tensors[tensor].shape.value_or(Shape());
    if (!layout_->tensors[tensor].shape) places_[tensor].shape.reserve(kMaxRank);
  }
  AllocateShared().IgnoreError();  // The first run tries again.
}

absl::Status PipelineRun::AllocateShared() {
  if (shared_ != nullptr) return absl::OkStatus();
  NNMUX_ASSIGN_OR_RETURN(shared_, CreateBuffer(layout_->shared_bytes, "nnmux-between-parts"));
  return absl::OkStatus();
}

void PipelineRun::Start(Request& whole) {
  whole_ = &whole;
  origin = whole.origin;
  owner = whole.owner;
  priority = whole.priority;
  profile = whole.profile;
  current_ = 0;
  is_reversed_ = pipeline().alternates_layout && !is_reversed_;
  if (absl::Status status = AllocateShared(); !status.ok()) return Finish(std::move(status));
  for (size_t index = 0; index < pipeline().input_count; ++index) {
    places_[index].data = whole.inputs[index];
  }
  Advance();
}

void PipelineRun::Advance() {
  const Stage& stage = stages_[current_];
  const auto has_shape = [&](size_t tensor, const Shape& shape) {
    return places_[tensor].shape == shape;
  };
  if (layout_->plans[current_] != nullptr ||
      (stage.execution != nullptr &&
       std::ranges::equal(part().inputs, stage.input_shapes, has_shape))) {
    return StartPart();
  }
  const auto replan = [this] {
    absl::Status status = Replan();
    status.ok() ? StartPart() : Finish(std::move(status));
  };
  layout_->offload ? layout_->offload(*this, replan) : replan();
}

absl::Status PipelineRun::Replan() {
  if (IsCancelled()) return absl::CancelledError("the request was cancelled");
  Stage& stage = stages_[current_];
  stage.execution = nullptr;
  stage.kept_bytes = 0;
  stage.input_shapes.clear();
  for (const size_t tensor : part().inputs) stage.input_shapes.push_back(places_[tensor].shape);
  NNMUX_ASSIGN_OR_RETURN(const auto plan, part().executable->Specialize(stage.input_shapes));
  NNMUX_RETURN_IF_ERROR(whole_->ReserveWorkingMemory(GrownBytes() + plan->kept_bytes()));
  stage.kept_bytes = plan->kept_bytes();
  stage.execution = plan->NewExecution();
  return absl::OkStatus();
}

void PipelineRun::StartPart() {
  Stage& stage = stages_[current_];
  inputs.clear();
  for (const size_t tensor : part().inputs) inputs.push_back(places_[tensor].data);
  outputs.swap(stage.outputs);
  for (size_t index = 0; index < outputs.size(); ++index) {
    PlaceOutput(part().outputs[index], outputs[index]);
  }
  started_ns = 0;
  part_bytes_ = 0;
  if (profile != nullptr) first_report_ = profile->size();
  stage.execution->Start(*this);
}

void PipelineRun::PlaceOutput(size_t tensor, Output& output) const {
  const PipelineLayout::Slot& slot = layout_->tensors[tensor];
  std::span<std::byte> room;
  if (slot.output) {
    room = {whole_->outputs[*slot.output].data, whole_->outputs[*slot.output].capacity};
  } else if (!slot.shape && places_[tensor].grown != nullptr) {
    room = places_[tensor].grown->bytes();
  } else {
    room = shared_->bytes().subspan(is_reversed_ ? slot.reversed_offset : slot.offset, slot.bytes);
  }
  output.data = room.data();
  output.capacity = room.size();
}

bool PipelineRun::Grow(size_t output, size_t bytes) {
  const size_t tensor = part().outputs[output];
  if (const std::optional<size_t> position = layout_->tensors[tensor].output) {
    if (whole_->Grow(*position, bytes)) {
      PlaceOutput(tensor, outputs[output]);
      return true;
    }
    // Otherwise the run goes on, since the caller is owed the shapes of the later parts' outputs.
    if (current_ + 1 == stages_.size()) return false;
  }
  const size_t size = std::bit_ceil(std::max(bytes, kLeastGrownBytes));
  Place& place = places_[tensor];
  Discard(place.grown);
  outputs[output].data = shared_->bytes().data();
  outputs[output].capacity = 0;
  // The first failure stands, whatever the part goes on to ask for and to report.
  growth_failure_.Update([&]() -> absl::Status {
    NNMUX_RETURN_IF_ERROR(whole_->ReserveWorkingMemory(part_bytes_ + GrownBytes() + size));
    NNMUX_ASSIGN_OR_RETURN(place.grown, CreateBuffer(size, "nnmux-between-parts"));
    return absl::OkStatus();
  }());
  if (!growth_failure_.ok()) return false;
  outputs[output].data = place.grown->bytes().data();
  outputs[output].capacity = size;
  return true;
}

size_t PipelineRun::GrownBytes() const {
  size_t bytes = 0;
  for (const Place& place : places_) bytes += place.grown ? place.grown->bytes().size() : 0;
  for (const Stage& stage : stages_) bytes += stage.kept_bytes;
  return bytes;
}

absl::Status PipelineRun::ReserveWorkingMemory(size_t bytes) {
  part_bytes_ = bytes;
  return whole_->ReserveWorkingMemory(bytes + GrownBytes());
}

std::shared_ptr<const Buffer> PipelineRun::BufferAt(const std::byte* address) const {
  if (Contains(shared_.get(), address)) return shared_;
  for (const Place& place : places_) {
    if (Contains(place.grown.get(), address)) return place.grown;
  }
  return whole_->BufferAt(address);
}

void PipelineRun::Complete(absl::Status status) {
  Stage& stage = stages_[current_];
  stage.execution->End();
  outputs.swap(stage.outputs);
  if (current_ == 0) whole_->started_ns = started_ns;
  for (size_t index = first_report_; profile != nullptr && index < profile->size(); ++index) {
    if ((*profile)[index].device.empty()) (*profile)[index].device = part().device;
  }
  if (!growth_failure_.ok()) return Finish(std::exchange(growth_failure_, absl::OkStatus()));
  if (!status.ok() && !absl::IsOutOfRange(status)) return Finish(std::move(status));

  for (size_t index = 0; index < stage.outputs.size(); ++index) {
    const size_t tensor = part().outputs[index];
    const Output& output = stage.outputs[index];
    places_[tensor].data = output.data;
    places_[tensor].shape = output.shape;
    if (const std::optional<size_t> position = layout_->tensors[tensor].output) {
      whole_->outputs[*position].shape = output.shape;
    }
  }
  if (status.ok() && ++current_ < stages_.size()) return Advance();
  absl::Status fit = CheckOutputsFit();
  Finish(fit.ok() ? std::move(status) : std::move(fit));
}

absl::Status PipelineRun::CheckOutputsFit() const {
  for (size_t index = 0; index < pipeline().outputs.size(); ++index) {
    const ElementType type = pipeline().types[pipeline().outputs[index]];
    const Output& output = whole_->outputs[index];
    if (ByteSize(type, output.shape) > output.capacity)
      return OutputDoesNotFit(index, type, output);
  }
  return absl::OkStatus();
}

void PipelineRun::Finish(absl::Status status) {
  if (priority != Priority::kRealtime && GrownBytes() > kMostUnchargedBytes) {
    for (Place& place : places_) Discard(place.grown);
    for (Stage& stage : stages_) {
      if (std::exchange(stage.kept_bytes, 0) > 0) stage.execution = nullptr;
    }
  }
  whole_->Complete(std::move(status));
}

}  // namespace

std::unique_ptr<Execution> NewPipelineRun(std::shared_ptr<const PipelineLayout> layout) {
  return std::make_unique<PipelineRun>(std::move(layout));
}

}  // namespace nnmux
