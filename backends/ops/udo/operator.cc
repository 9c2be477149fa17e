#include "backends/ops/udo/operator.h"

namespace nnmux::ops::udo {
namespace {

// Nothing if a shape is not yet known.
std::optional<OpCall> CallOf(const Node& node) {
  OpCall call;
  const auto add = [](const Values& values, std::vector<OpTensor>& tensors) {
    for (const Value* value : values) {
      if (value != nullptr && !value->shape) return false;
      tensors.push_back(value != nullptr ? OpTensor{value->type, *value->shape} : OpTensor{});
    }
    return true;
  };
  if (add(node.inputs, call.inputs) && add(node.outputs, call.outputs)) return call;
  return std::nullopt;
}

// Neither SNPE nor HexNN has empty tensors, so operators divide by their extents freely.
class EmptyNode final : public NodeInstance {
  absl::Status Compute(const OpCall&, Request&) override { return absl::OkStatus(); }
};

}  // namespace

absl::Status UdoOperator::Validate(const Node& node, const PluginNode& spec) const {
  const std::optional<OpCall> call = CallOf(node);
  return Prepare(node, spec, call ? &*call : nullptr).status();
}

absl::StatusOr<std::unique_ptr<NodeInstance>> UdoOperator::Instantiate(const Node& node,
                                                                       const PluginNode& spec,
                                                                       const OpCall& call) const {
  NNMUX_ASSIGN_OR_RETURN(NodeData data, Prepare(node, spec, &call));
  const auto is_empty = [](const OpTensor& output) { return output.byte_size() == 0; };
  if (std::all_of(call.outputs.begin(), call.outputs.end(), is_empty)) {
    return std::make_unique<EmptyNode>();
  }
  NNMUX_RETURN_IF_ERROR(data.Allocate());
  return Create(std::move(data));
}

absl::StatusOr<NodeData> UdoOperator::Prepare(const Node& node, const PluginNode& spec,
                                              const OpCall* call) const {
  const OperatorSettings& settings = parts_.settings;
  NNMUX_ASSIGN_OR_RETURN(
      Parameters parameters,
      Parameters::Make(node, spec.attributes, settings.parameters, parts_.registered.parameters));
  NodeData data{core_, parts_.registered.type, std::move(parameters)};

  using enum OperatorSettings::Layout;
  const TensorForm form{.is_transposed = settings.layout == kAuto ? !spec.channels_last
                                                                  : settings.layout == kTransposed};
  Ports ports;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const auto takes_it = [&](const DeclaredParameter& it) { return it.input == index; };
    if (std::any_of(settings.parameters.begin(), settings.parameters.end(), takes_it)) continue;
    data.input_positions.push_back(index);
    const Value* const input = node.input(index);
    ports.inputs.push_back(
        {Cat("input ", index), input != nullptr ? input->type : ElementType::kUndefined, form});
  }
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    ports.outputs.push_back({Cat("output ", index), node.output(index)->type, form});
  }
  NNMUX_RETURN_IF_ERROR(ChooseForms(spec, data.parameters, ports));
  if (call == nullptr) return data;

  const auto add = [](const Port& port, const OpTensor& tensor, bool is_output,
                      std::vector<Border>& borders) {
    absl::StatusOr<Border> border = Border::Make(tensor, port.form, is_output);
    if (!border.ok()) return WithContext(border.status(), port.label);
    borders.push_back(*std::move(border));
    return absl::OkStatus();
  };
  for (size_t index = 0; index < ports.inputs.size(); ++index) {
    const OpTensor& input = call->inputs[data.input_positions[index]];
    NNMUX_RETURN_IF_ERROR(add(ports.inputs[index], input, false, data.inputs));
  }
  for (size_t index = 0; index < ports.outputs.size(); ++index) {
    NNMUX_RETURN_IF_ERROR(add(ports.outputs[index], call->outputs[index], true, data.outputs));
  }
  if (parts_.registration != nullptr) {
    SnpeUdo_OpDefinition_t definition = data.Define();
    NNMUX_RETURN_IF_ERROR(parts_.registration->Validate(definition));
  }
  return data;
}

absl::Status UdoOperator::ChoosePlainForms(const DataType& real, Ports& ports) const {
  for (std::vector<Port>* side : {&ports.inputs, &ports.outputs}) {
    for (Port& port : *side) {
      if (port.type == ElementType::kUndefined) continue;
      const DataType* const same = FindType(port.type);
      const bool is_integer = same != nullptr && IsInteger(port.type);
      if (port.type == ElementType::kFloat32 || same == &real) {
        port.form.type = &real;
      } else if (is_integer && parts_.settings.integers) {
        port.form.type = same;
      } else {
        // Few operators look at a tensor's type before they read it.
        return Unsupported(port.label, " is ", Name(port.type), ", expected float32",
                           is_integer ? "; if the operator takes integers, write `integers = true` "
                                        "under [udo] in the file beside it"
                                      : "");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace nnmux::ops::udo
