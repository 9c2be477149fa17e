#include "daemon/workers/opaque_facts.h"

#include <cmath>
#include <set>

#include "graph/port_shape.h"

namespace nnmux {
namespace {

// NNStreamer's limit, the highest of any runtime, is 256.
constexpr size_t kMostPorts = 4096;

absl::Status CheckScaleAndShape(const Port& port) {
  if (!std::isfinite(port.scale) || port.scale < 0)
    return Invalid("its scale is ", port.scale, ", expected 0 or more");
  return CheckPort(port);
}

absl::Status CheckPorts(std::string_view role, std::vector<Port>& ports) {
  if (ports.size() > kMostPorts)
    return OverLimit("it has ", ports.size(), " ", role, "s, over the limit of ", kMostPorts);
  std::set<std::string> names;
  for (size_t index = 0; index < ports.size(); ++index) {
    Port& port = ports[index];
    if (port.name.empty()) port.name = Cat(role, index);
    while (!names.insert(port.name).second) port.name += Cat("_", index);
    NNMUX_RETURN_IF_ERROR(WithContext(CheckScaleAndShape(port), Cat(role, " ", Quoted(port.name))));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckOpaqueFacts(OpaqueFacts& facts) {
  if (facts.outputs.empty()) return Invalid("the model has no outputs");
  NNMUX_RETURN_IF_ERROR(CheckPorts("input", facts.inputs));
  return CheckPorts("output", facts.outputs);
}

}  // namespace nnmux
