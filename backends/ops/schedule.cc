#include "backends/ops/schedule.h"

#include <algorithm>

#include "backends/cpu/arena_layout.h"
#include "backends/ops/guarded.h"

namespace nnmux::ops {
namespace {

using Slot = Schedule::Slot;

OpTensor TensorOf(const Value* value, const std::vector<Slot>& slots) {
  if (value == nullptr) return {};
  if (!value->constant) return slots[value->id].tensor;
  const Tensor& constant = *value->constant;
  return {constant.type(), constant.shape(), const_cast<std::byte*>(constant.data()), true};
}

absl::Status InferShapes(Schedule::Step& step) {
  const Node& node = *step.bound->node;
  step.call.outputs.clear();
  for (const Value* output : node.outputs) step.call.outputs.push_back({output->type});
  NNMUX_RETURN_IF_ERROR(
      Guarded([&] { return step.target->InferShapes(step.bound->spec, step.call); }));
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    const OpTensor& output = step.call.outputs[index];
    NNMUX_RETURN_IF_ERROR(
        WithContext(CheckShape(output.type, output.shape), Cat("output ", index)));
    const std::optional<Shape>& expected = node.outputs[index]->shape;
    if (expected && *expected != output.shape) {
      return Invalid("output ", index, " is ", ToString(output.shape), ", expected ",
                     ToString(*expected));
    }
  }
  return absl::OkStatus();
}

// Sets the step's target and outputs.
absl::StatusOr<std::unique_ptr<NodeInstance>> ChooseTarget(Schedule::Step& step) {
  absl::Status declined;
  for (const HostedOperator* target : step.bound->targets) {
    step.target = target;
    absl::StatusOr<std::unique_ptr<NodeInstance>> instance;
    if (const absl::Status shaped = InferShapes(step); shaped.ok()) {
      instance = step.Instantiate();
    } else {
      instance = step.bound->Named(shaped);
    }
    if (!absl::IsUnimplemented(instance.status())) return instance;
    declined.Update(instance.status());
  }
  return declined;
}

// Puts in the request's own memory each input and output that only willing operators touch.
void PlaceInRequest(Schedule& schedule) {
  const Graph& graph = schedule.bound->graph;
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    Slot& slot = schedule.slots[graph.inputs()[index]->id];
    slot.in = Slot::In::kInput;
    slot.at = index;
  }
  for (const Schedule::Step& step : schedule.steps) {
    const bool shares = step.target->takes_shared_memory;
    for (const Value* input : step.bound->node->inputs) {
      if (!shares && input != nullptr && !input->constant) {
        schedule.slots[input->id].in = Slot::In::kArena;
      }
    }
    for (const Value* output : step.bound->node->outputs) {
      Slot& slot = schedule.slots[output->id];
      // What is read again, by a node or for a second output, must be safe from the client.
      const bool is_final = output->output_uses == 1 && output->consumers.empty();
      slot.in = shares && is_final ? Slot::In::kOutput : Slot::In::kArena;
      slot.at = std::ranges::find(graph.outputs(), output) - graph.outputs().begin();
    }
  }
}

void PlaceInArena(Schedule& schedule) {
  ArenaLayout layout;
  std::vector<size_t> uses_left(schedule.slots.size());
  const auto allocate = [&](const Value* value) {
    Slot& slot = schedule.slots[value->id];
    if (slot.in == Slot::In::kArena) slot.at = layout.Allocate(slot.tensor.byte_size());
    uses_left[value->id] = value->consumers.size() + value->output_uses;
  };
  const auto release_if_dead = [&](const Value* value) {
    const Slot& slot = schedule.slots[value->id];
    if (slot.in == Slot::In::kArena && uses_left[value->id] == 0) {
      layout.Release(slot.at, slot.tensor.byte_size());
    }
  };
  std::ranges::for_each(schedule.bound->graph.inputs(), allocate);
  for (const Schedule::Step& step : schedule.steps) {
    const Node& node = *step.bound->node;
    std::ranges::for_each(node.outputs, allocate);
    for (const Value* input : node.inputs) {
      if (input == nullptr || input->constant) continue;
      --uses_left[input->id];
      release_if_dead(input);
    }
    std::ranges::for_each(node.outputs, release_if_dead);
  }
  schedule.arena_bytes = layout.size();
}

}  // namespace

absl::StatusOr<std::unique_ptr<NodeInstance>> Schedule::Step::Instantiate() const {
  auto instance = Guarded([&] { return target->Instantiate(*bound->node, bound->spec, call); });
  NNMUX_RETURN_IF_ERROR(bound->Named(instance.status()));
  return instance;
}

absl::StatusOr<Schedule> MakeSchedule(std::shared_ptr<const BoundGraph> bound,
                                      std::span<const Shape> input_shapes, Instances& instances) {
  Schedule schedule{std::move(bound)};
  const Graph& graph = schedule.bound->graph;
  if (input_shapes.size() != graph.inputs().size()) {
    return Invalid("there are ", input_shapes.size(), " inputs, expected ", graph.inputs().size());
  }
  std::vector<Slot>& slots = schedule.slots;
  slots.resize(graph.value_count());
  for (size_t index = 0; index < input_shapes.size(); ++index) {
    const Value* input = graph.inputs()[index];
    slots[input->id].tensor = {input->type, input_shapes[index]};
  }
  schedule.steps.reserve(schedule.bound->nodes.size());
  for (const BoundNode& each : schedule.bound->nodes) {
    Schedule::Step& step =
        schedule.steps.emplace_back(Schedule::Step{.bound = &each, .call = {.node = each.node}});
    for (const Value* input : each.node->inputs) step.call.inputs.push_back(TensorOf(input, slots));
    NNMUX_ASSIGN_OR_RETURN(instances.emplace_back(), ChooseTarget(step));
    for (size_t index = 0; index < step.call.outputs.size(); ++index) {
      slots[each.node->outputs[index]->id].tensor = step.call.outputs[index];
    }
  }
  for (const Value* output : graph.outputs()) slots[output->id].tensor = TensorOf(output, slots);
  PlaceInRequest(schedule);
  PlaceInArena(schedule);
  return schedule;
}

}  // namespace nnmux::ops
