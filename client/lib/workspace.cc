#include "client/lib/workspace.h"

#include <algorithm>

#include "base/aligned_bytes.h"
#include "base/checked.h"

namespace nnmux::client {
namespace {

// Each pins a plan in the daemon. Rebinding costs three gRPC calls.
constexpr size_t kMostPlacements = 8;
// For an output whose size depends on the data. Pages cost nothing until they are written, and too
// little room costs a second run.
constexpr size_t kFirstRoom = size_t{1} << 20;

absl::Status CheckSize(const Inputs& inputs, size_t index, size_t needed) {
  const TensorSpec& spec = inputs.specs[index];
  const size_t size = inputs.data[index].size();
  const bool is_dense = !spec.frame && spec.strides.empty();
  if (is_dense ? size == needed : size >= needed) return absl::OkStatus();
  return Invalid("input ", spec.name.empty() ? Cat(index) : Quoted(spec.name),
                 is_dense     ? Cat(" has shape ", ToString(spec.shape))
                 : spec.frame ? " is a frame"
                              : " has a layout",
                 ", which needs ", needed, " bytes, but its data has ", size);
}

}  // namespace

absl::StatusOr<Answer> Workspace::Infer(const Inputs& inputs, nnmux_priority priority,
                                        int64_t deadline_ns) {
  absl::StatusOr<Answer> answer = Attempt(inputs, priority, deadline_ns);
  const absl::Status& status = answer.status();
  if (placements_.empty() || !(absl::IsFailedPrecondition(status) || absl::IsOutOfRange(status))) {
    return answer;
  }
  if (const auto& binding = placements_.front().binding; binding && binding->is_attached())
    return answer;
  // Nothing ran. A new daemon may have another version of a named model, which needs another plan.
  placements_.clear();
  return Attempt(inputs, priority, deadline_ns);
}

absl::StatusOr<Answer> Workspace::Attempt(const Inputs& inputs, nnmux_priority priority,
                                          int64_t deadline_ns) {
  NNMUX_ASSIGN_OR_RETURN(Placement* const placement, FindOrPlan(inputs.specs, priority));
  for (size_t index = 0; index < inputs.data.size(); ++index) {
    NNMUX_RETURN_IF_ERROR(CheckSize(inputs, index, placement->sizes[index]));
  }
  absl::Status status;
  do {
    if (!placement->binding) NNMUX_RETURN_IF_ERROR(LayOut(*placement));
    for (size_t index = 0; index < inputs.data.size(); ++index) {
      std::copy_n(inputs.data[index].begin(), placement->sizes[index],
                  buffer_->bytes().data() + placement->offsets[index]);
    }
    // Only now, since binding to a periodic stream measures the model on these inputs.
    if (!placement->binding) NNMUX_RETURN_IF_ERROR(Bind(*placement));
    status = placement->binding->Run({deadline_ns});
  } while (absl::IsOutOfRange(status) && MakeRoom(*placement));
  NNMUX_RETURN_IF_ERROR(status);
  NNMUX_ASSIGN_OR_RETURN(std::vector<Output> outputs, CopyOutputs(*placement));
  return Answer{std::move(outputs), placement->binding->times(), placement->binding->mappings()};
}

absl::StatusOr<Workspace::Placement*> Workspace::FindOrPlan(const std::vector<TensorSpec>& inputs,
                                                            nnmux_priority priority) {
  const auto found = std::find_if(
      placements_.begin(), placements_.end(),
      [&](const Placement& known) { return known.inputs == inputs && known.priority == priority; });
  if (found != placements_.end()) {
    placements_.splice(placements_.begin(), placements_, found);
    return &placements_.front();
  }
  NNMUX_ASSIGN_OR_RETURN(const Destination to, Destination::Of(*model_, stream_.get()));
  NNMUX_ASSIGN_OR_RETURN(const Planned plan,
                         to.session->Call(&Control::Plan, to.model, inputs, to.stream));
  if (placements_.size() == kMostPlacements) placements_.pop_back();
  Placement& placement = placements_.emplace_front(Placement{inputs, priority, plan.input_bytes});
  for (const PlannedOutput& output : plan.outputs) {
    placement.sizes.push_back(output.shape ? ByteSize(output.type, *output.shape) : kFirstRoom);
  }
  return &placement;
}

absl::Status Workspace::LayOut(Placement& placement) {
  placement.offsets.clear();
  size_t total = 0;
  for (const size_t size : placement.sizes) {
    placement.offsets.push_back(total);
    total += RoundUp(size, kAlignment);
  }
  if (!buffer_ || buffer_->bytes().size() < total) {
    for (Placement& other : placements_) other.binding.reset();
    // Spare room keeps inputs that grow a little each time from needing a new buffer each time.
    if (std::exchange(buffer_, nullptr)) total += total / 2;
    NNMUX_ASSIGN_OR_RETURN(buffer_, SharedBuffer::Share(model_->connection(), CreateBuffer(total)));
  }
  return absl::OkStatus();
}

absl::Status Workspace::Bind(Placement& placement) {
  const size_t input_count = placement.inputs.size();
  BindingSpec spec = {.model = model_, .stream = stream_, .priority = placement.priority};
  for (size_t index = 0; index < placement.sizes.size(); ++index) {
    const bool is_input = index < input_count;
    (is_input ? spec.inputs : spec.outputs)
        .push_back({is_input ? placement.inputs[index] : TensorSpec(), buffer_,
                    placement.offsets[index], placement.sizes[index]});
  }
  NNMUX_ASSIGN_OR_RETURN(placement.binding, Binding::Create(std::move(spec)));
  return absl::OkStatus();
}

bool Workspace::MakeRoom(Placement& placement) {
  bool changed = false;
  for (size_t index = placement.inputs.size(); index < placement.sizes.size(); ++index) {
    const auto output = placement.binding->output(index - placement.inputs.size());
    const size_t needed = output.ok() && output->shape ? ByteSize(output->type, *output->shape) : 0;
    if (needed <= placement.sizes[index]) continue;
    placement.sizes[index] = needed + needed / 2;
    changed = true;
  }
  if (changed) placement.binding.reset();
  return changed;
}

absl::StatusOr<std::vector<Output>> Workspace::CopyOutputs(const Placement& placement) const {
  std::vector<Output> outputs;
  for (size_t index = placement.inputs.size(); index < placement.sizes.size(); ++index) {
    NNMUX_ASSIGN_OR_RETURN(PlannedOutput output, placement.binding->output(outputs.size()));
    const size_t size = output.shape ? ByteSize(output.type, *output.shape) : SIZE_MAX;
    if (size > placement.sizes[index]) {
      return absl::InternalError(
          Cat("the daemon gave no usable shape for output ", outputs.size()));
    }
    const auto* data = reinterpret_cast<const char*>(buffer_->bytes().data());
    outputs.push_back({output.type, *std::move(output.shape),
                       std::string(data + placement.offsets[index], size), std::move(output.name)});
  }
  return outputs;
}

}  // namespace nnmux::client
