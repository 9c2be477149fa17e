#include "daemon/core/target.h"

#include "daemon/core/conversions.h"
#include "daemon/core/stream.h"

namespace nnmux {

absl::StatusOr<Target> Target::OfModel(Core& core, const Requester& requester,
                                       std::shared_ptr<const CompiledModel> model,
                                       std::optional<Priority> priority) {
  Target target = {std::move(model), nullptr, priority.value_or(requester.peer.default_priority())};
  NNMUX_RETURN_IF_ERROR(requester.peer.CheckPriority(target.priority));
  if (target.model->states.empty()) return target;
  NNMUX_ASSIGN_OR_RETURN(
      target.stream,
      Stream::Create(core, target.model, {.priority = target.priority}, requester.NewCharge()));
  return target;
}

absl::StatusOr<Target> Target::OfStream(const Peer& peer, std::shared_ptr<Stream> stream,
                                        std::optional<Priority> priority) {
  const Priority chosen = priority.value_or(stream->priority());
  NNMUX_RETURN_IF_ERROR(peer.CheckPriority(chosen));
  if (stream->period_ns() > 0 && chosen != stream->priority()) {
    return Invalid("the priority is ", Name(chosen), ", expected that of the periodic stream, ",
                   Name(stream->priority()));
  }
  std::shared_ptr<const CompiledModel> model = stream->model();
  return Target{std::move(model), std::move(stream), chosen};
}

std::span<const Port> Target::inputs() const {
  if (conversions) return conversions->inputs;
  return stream ? stream->state().inputs().ports : model->inputs;
}

std::span<const Port> Target::outputs() const {
  return stream ? stream->state().outputs().ports : model->outputs;
}

size_t Target::InputPlace(size_t index) const {
  if (conversions) {
    const size_t first_plane = conversions->inputs.size() - conversions->plane_inputs;
    if (index >= first_plane) return conversions->model_inputs + index - first_plane;
  }
  return stream ? stream->state().inputs().places[index] : index;
}

size_t Target::OutputPlace(size_t index) const {
  return stream ? stream->state().outputs().places[index] : index;
}

absl::StatusOr<std::shared_ptr<const Plan>> Target::PlanFor(std::span<const Shape> shapes) const {
  const Executable& executable = conversions ? *conversions->executable : *model->executable;
  if (!stream) return executable.Specialize(shapes);
  const std::span<const Shape> planes = shapes.last(conversions ? conversions->plane_inputs : 0);
  std::vector<Shape> all =
      stream->state().AllInputShapes(shapes.first(shapes.size() - planes.size()));
  all.insert(all.end(), planes.begin(), planes.end());
  NNMUX_ASSIGN_OR_RETURN(auto plan, executable.Specialize(all));
  NNMUX_RETURN_IF_ERROR(stream->state().CheckShapes(*plan));
  return plan;
}

}  // namespace nnmux
