#pragma once

#include "client/cli/session.h"

namespace nnmux::cli {

struct BoundInputs {
  Binding binding;
  std::vector<Buffer> outputs;
};

// Puts the session's inputs in memfds, or else in buffers of the daemon's best allocator. A first
// inference tells how much room the outputs need, also those whose size depends on the data.
BoundInputs BindInputs(const Session& session, const CallOptions& options, bool in_memfds = true);

}  // namespace nnmux::cli
