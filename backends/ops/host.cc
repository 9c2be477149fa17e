#include "backends/ops/host.h"

namespace nnmux::ops {

absl::Status HostedOperator::InferShapes(const PluginNode& spec, OpCall& call) const {
  std::vector<Shape> inputs;
  inputs.reserve(call.inputs.size());
  for (const OpTensor& input : call.inputs) inputs.push_back(input.shape);
  NNMUX_ASSIGN_OR_RETURN(const std::vector<Shape> shapes, spec.OutputShapes(inputs));
  for (size_t index = 0; index < shapes.size(); ++index) call.outputs[index].shape = shapes[index];
  return absl::OkStatus();
}

}  // namespace nnmux::ops
