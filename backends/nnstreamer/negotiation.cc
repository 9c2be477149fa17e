#include "backends/nnstreamer/negotiation.h"

#include <algorithm>
#include <set>

namespace nnmux::nnstreamer {
namespace {

bool IsComplete(const TensorSpecs& tensors) {
  return !tensors.empty() && std::ranges::all_of(tensors, [](const TensorSpec& tensor) {
    return tensor.type != ElementType::kUndefined && !tensor.shape.empty();
  });
}

// What a sub-plugin says. One that works on flexible tensors gives at most their number.
absl::StatusOr<TensorSpecs> Stated(const nns_tensors_info& info, std::string_view side) {
  if (info.count == 0 || (info.format != NNS_STATIC && info.count <= NNS_MAX_TENSORS)) {
    return ToSpecs(info).value_or(TensorSpecs(info.count));
  }
  absl::StatusOr<TensorSpecs> tensors = ToSpecs(info);
  if (!tensors.ok()) return WithContext(tensors.status(), Cat("the sub-plugin's ", side, "s"));
  return tensors;
}

// The settings' word on each tensor, and the sub-plugin's where they are silent.
absl::StatusOr<TensorSpecs> Merge(const SideSettings& settings, const TensorSpecs& stated,
                                  std::string_view side) {
  const size_t count = std::max(settings.count(), settings.extents.empty() ? stated.size() : 0);
  for (const size_t size : {settings.extents.size(), settings.types.size(), settings.names.size(),
                            settings.layouts.size()}) {
    if (size != 0 && size != count) {
      return Invalid("there are ", count, " ", side, "s, but one of the '", side, "...' lists has ",
                     size, " items");
    }
  }
  TensorSpecs tensors = DeclaredTensors(settings, count);
  for (size_t index = 0; index < std::min(count, stated.size()); ++index) {
    TensorSpec& tensor = tensors[index];
    if (tensor.name.empty()) tensor.name = stated[index].name;
    if (tensor.type == ElementType::kUndefined) tensor.type = stated[index].type;
    if (tensor.shape.empty()) tensor.shape = stated[index].shape;
  }
  for (const TensorSpec& tensor : tensors) {
    if (tensor.type != ElementType::kUndefined) {
      NNMUX_RETURN_IF_ERROR(WithContext(CheckShape(tensor.type, tensor.shape), side));
    }
  }
  return tensors;
}

// Nothing, if the sub-plugin has no way to be told.
absl::StatusOr<std::optional<TensorSpecs>> Propose(SubPlugin& plugin, const TensorSpecs& inputs) {
  OwnedInfo given(inputs);
  OwnedInfo answer;
  const int result = plugin.SetInputs(given.info, answer.info);
  if (result == -ENOENT) return std::nullopt;
  if (result != 0) return FailureOf(Cat("setting the inputs to ", ToString(inputs)), result);
  NNMUX_ASSIGN_OR_RETURN(TensorSpecs outputs, Stated(answer.info, "output"));
  if (!plugin.properties().invoke_dynamic && !IsComplete(outputs)) {
    return Invalid("the sub-plugin states no outputs for ", ToString(inputs));
  }
  return outputs;
}

absl::Status CannotBeSet(const TensorSpecs& stated) {
  return Invalid("the sub-plugin's inputs cannot be set; it takes only ", ToString(stated));
}

// `varies` is whether the shapes may differ from these in ways that the settings do not mark.
absl::StatusOr<std::vector<Port>> PortsOf(const TensorSpecs& tensors, const SideSettings& settings,
                                          bool varies, std::string_view side) {
  std::vector<Port> ports;
  ports.reserve(tensors.size());
  std::set<std::string> names;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const TensorSpec& tensor = tensors[index];
    const bool is_named = !tensor.name.empty() && names.insert(tensor.name).second;
    Port& port = ports.emplace_back(Port{is_named ? tensor.name : Cat(side, index), tensor.type});
    if (settings.format != NNS_STATIC) {
      port.type = ElementType::kUint8;
      port.dimensions.emplace(1);
    } else if (tensor.type == ElementType::kUndefined) {
      return Invalid("the type of ", side, " ", index, " is unknown; set '", side, "type', or '",
                     side, "format' to 'flexible'");
    } else if (!varies || !settings.extents.empty()) {
      port.dimensions.emplace(tensor.shape.size());
      for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
        const bool is_free = !settings.extents.empty() && settings.extents[index].is_free[axis];
        if (!is_free) (*port.dimensions)[axis].extent = tensor.shape[axis];
      }
    }
  }
  return ports;
}

// The settings' outputs are a claim to check. Their free extents take the sub-plugin's values.
absl::Status Confirm(TensorSpecs& outputs, const SideSettings& settings,
                     const TensorSpecs& stated) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (outputs.size() != stated.size() || !settings.Allows(index, stated[index])) {
      return Invalid("the settings make the outputs ", ToString(outputs),
                     ", but the sub-plugin gives ", ToString(stated));
    }
    const size_t rank = outputs[index].shape.size();
    outputs[index].shape = stated[index].shape;
    SetRank(outputs[index].shape, rank);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Negotiated> Negotiate(SubPlugin& plugin, const Settings& settings) {
  OwnedInfo its_inputs;
  OwnedInfo its_outputs;
  plugin.GetTensors(its_inputs.info, its_outputs.info);
  NNMUX_ASSIGN_OR_RETURN(const TensorSpecs stated_inputs, Stated(its_inputs.info, "input"));
  NNMUX_ASSIGN_OR_RETURN(TensorSpecs stated_outputs, Stated(its_outputs.info, "output"));
  NNMUX_ASSIGN_OR_RETURN(TensorSpecs inputs, Merge(settings.inputs, stated_inputs, "input"));

  const bool has_headers = settings.inputs.format != NNS_STATIC;
  const bool is_free = settings.inputs.has_free_extents();
  Agreement agreement{.takes_any_inputs = settings.invoke_dynamic && !IsComplete(stated_inputs)};
  if (!IsComplete(inputs)) {
    if (!has_headers) {
      return Invalid(
          "the sub-plugin does not state its inputs; set 'input' and 'inputtype', or "
          "'inputformat' to 'flexible'");
    }
    if (inputs.empty()) inputs.resize(1);
  } else if (agreement.inputs = inputs;
             is_free || !AreAlike(inputs, stated_inputs) || !IsComplete(stated_outputs)) {
    // As in a pipeline, it finds the inputs in its properties too.
    Assign(plugin.properties().inputs.info, inputs);
    NNMUX_ASSIGN_OR_RETURN(std::optional<TensorSpecs> answer, Propose(plugin, inputs));
    if (answer) {
      stated_outputs = *std::move(answer);
    } else if (IsComplete(stated_inputs) ? is_free || !AreAlike(inputs, stated_inputs)
                                         : is_free && !settings.invoke_dynamic) {
      return CannotBeSet(IsComplete(stated_inputs) ? stated_inputs : inputs);
    }
  }

  NNMUX_ASSIGN_OR_RETURN(TensorSpecs outputs, Merge(settings.outputs, stated_outputs, "output"));
  const bool is_known = !settings.invoke_dynamic && !agreement.inputs.empty();
  if (is_known && IsComplete(stated_outputs)) {
    NNMUX_RETURN_IF_ERROR(Confirm(outputs, settings.outputs, stated_outputs));
  } else if (is_known && !IsComplete(outputs)) {
    return Invalid("the sub-plugin does not state its outputs; set 'output' and 'outputtype'");
  }
  if (outputs.empty()) outputs.resize(1);

  Negotiated result;
  const bool outputs_vary = has_headers || is_free || settings.invoke_dynamic;
  NNMUX_ASSIGN_OR_RETURN(result.ports.inputs, PortsOf(inputs, settings.inputs, false, "input"));
  NNMUX_ASSIGN_OR_RETURN(result.ports.outputs,
                         PortsOf(outputs, settings.outputs, outputs_vary, "output"));
  plugin.Publish(inputs, outputs);
  agreement.outputs = std::move(outputs);
  result.agreement = std::move(agreement);
  return result;
}

absl::Status Renegotiate(SubPlugin& plugin, const TensorSpecs& inputs, Agreement& agreement) {
  if (AreAlike(inputs, agreement.inputs)) return absl::OkStatus();
  NNMUX_RETURN_IF_ERROR(CheckDescribable(inputs));
  Assign(plugin.properties().inputs.info, inputs);
  absl::StatusOr<std::optional<TensorSpecs>> answer = Propose(plugin, inputs);
  if (!answer.ok() || (!*answer && !agreement.takes_any_inputs)) {
    plugin.Publish(agreement.inputs, agreement.outputs);
    if (answer.ok()) return CannotBeSet(agreement.inputs);
    // It may have gone part of the way. One that refuses this too has never moved.
    if (!agreement.inputs.empty()) Propose(plugin, agreement.inputs).IgnoreError();
    return answer.status();
  }
  std::optional<TensorSpecs>& outputs = *answer;
  if (outputs && !outputs->empty()) agreement.outputs = *std::move(outputs);
  agreement.inputs = inputs;
  plugin.Publish(inputs, agreement.outputs);
  return absl::OkStatus();
}

bool HaveSamePorts(const Negotiated& a, const Negotiated& b) {
  const auto same_extent = [](const Dimension& x, const Dimension& y) {
    return x.extent == y.extent;
  };
  const auto same_port = [&](const Port& x, const Port& y) {
    return x.name == y.name && x.type == y.type &&
           x.dimensions.has_value() == y.dimensions.has_value() &&
           (!x.dimensions || std::ranges::equal(*x.dimensions, *y.dimensions, same_extent));
  };
  // Free extents hide a change, which the samples' outputs show.
  return std::ranges::equal(a.ports.inputs, b.ports.inputs, same_port) &&
         std::ranges::equal(a.ports.outputs, b.ports.outputs, same_port) &&
         AreAlike(a.agreement.outputs, b.agreement.outputs);
}

}  // namespace nnmux::nnstreamer
