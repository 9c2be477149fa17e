#include "client/cli/bind_inputs.h"

#include <algorithm>
#include <cstring>

namespace nnmux::cli {

BoundInputs BindInputs(const Session& session, const CallOptions& options, bool in_memfds) {
  // Realtime work that has not been admitted would disturb the streams that have.
  const Result result =
      session.Infer({options.priority == NNMUX_REALTIME ? NNMUX_NORMAL : options.priority});
  const auto allocate = [&](size_t size) {
    size = std::max<size_t>(size, 1);
    return in_memfds ? session.client.CreateBuffer(size) : session.client.AllocateBuffer(size);
  };
  std::vector<Buffer> buffers;
  std::vector<Region> inputs;
  for (const TensorView& input : session.InputViews()) {
    const Buffer& buffer = buffers.emplace_back(allocate(input.size));
    const BufferAccess access(buffer, NNMUX_WRITE);
    std::memcpy(buffer.data(), input.data, input.size);
    inputs.emplace_back(buffer, 0, std::max<size_t>(input.size, 1), input.shape).frame =
        input.frame;
  }
  BoundInputs bound;
  std::vector<Region> outputs;
  outputs.reserve(result.size());
  for (size_t i = 0; i < result.size(); ++i) {
    outputs.emplace_back(bound.outputs.emplace_back(allocate(result[i].size)));
  }
  bound.binding = session.model.Bind(inputs, outputs, options);
  return bound;
}

}  // namespace nnmux::cli
