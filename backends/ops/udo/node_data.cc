#include "backends/ops/udo/node_data.h"

namespace nnmux::ops::udo {
namespace {

void Describe(std::vector<Border>& borders, std::vector<SnpeUdo_TensorParam_t>& described) {
  described.resize(borders.size());
  for (size_t index = 0; index < borders.size(); ++index) {
    described[index] = borders[index].Describe();
  }
}

}  // namespace

SnpeUdo_OpDefinition_t NodeData::Define() {
  Describe(inputs, described_inputs);
  Describe(outputs, described_outputs);
  return {.udoCoreType = core,
          .operationType = type.data(),
          .numOfStaticParams = parameters.size(),
          .staticParams = parameters.data(),
          .numOfInputs = static_cast<uint32_t>(inputs.size()),
          .inputs = described_inputs.data(),
          .numOfOutputs = static_cast<uint32_t>(outputs.size()),
          .outputs = described_outputs.data()};
}

absl::Status NodeData::Allocate() {
  for (Border& input : inputs) NNMUX_RETURN_IF_ERROR(input.Allocate());
  for (Border& output : outputs) NNMUX_RETURN_IF_ERROR(output.Allocate());
  return absl::OkStatus();
}

size_t NodeData::bytes() const {
  size_t bytes = 0;
  for (const Border& input : inputs) bytes += input.capacity();
  for (const Border& output : outputs) bytes += output.capacity();
  return bytes;
}

absl::Status NodeData::Load(const OpCall& call) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    const size_t position = input_positions[index];
    const absl::Status status = inputs[index].Load(call.inputs[position].data);
    if (!status.ok()) return WithContext(status, Cat("input ", position));
  }
  for (Border& output : outputs) {
    const std::optional<RangeSetting>& setting = output.form().range;
    if (setting && setting->like_input) output.range = inputs[*setting->like_input].range;
  }
  return absl::OkStatus();
}

absl::Status NodeData::Store(const OpCall& call) const {
  for (size_t index = 0; index < outputs.size(); ++index) {
    const absl::Status status = outputs[index].CheckUnchanged(described_outputs[index]);
    if (!status.ok()) return WithContext(status, Cat("output ", index));
    outputs[index].Store(call.outputs[index].data);
  }
  return absl::OkStatus();
}

}  // namespace nnmux::ops::udo
