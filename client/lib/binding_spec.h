#pragma once

#include <array>
#include <memory>
#include <vector>

#include "client/lib/remote_stream.h"
#include "client/lib/shared_buffer.h"

namespace nnmux::client {

struct Region {
  TensorSpec tensor;
  std::shared_ptr<SharedBuffer> buffer;
  size_t offset = 0;
  size_t size = 0;
  // For a frame's planes that lie elsewhere.
  std::array<std::shared_ptr<SharedBuffer>, NNMUX_MAX_PLANES> plane_buffers = {};
};

// A binding as one session holds it.
struct Attachment {
  std::shared_ptr<Session> session;
  Bound bound;
};

// All that it takes to make a binding, in any session. It keeps those things alive.
struct BindingSpec {
  // Binds in the live session, restoring the model, the stream and the buffers if need be.
  absl::StatusOr<Attachment> Attach() const;

  std::shared_ptr<RemoteModel> model;
  std::vector<Region> inputs;
  std::vector<Region> outputs;
  std::shared_ptr<RemoteStream> stream;  // May be null.
  nnmux_priority priority = NNMUX_DEFAULT_PRIORITY;
  int64_t deadline_ns = 0;
};

}  // namespace nnmux::client
