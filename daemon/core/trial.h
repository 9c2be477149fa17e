#pragma once

#include <memory>
#include <span>
#include <string>

#include "daemon/core/invocation.h"

namespace nnmux {

// Measures a frame of the target's periodic stream on these inputs, and asks the device to admit
// the stream. The trial runs are normal work, so a stream that does not fit disturbs none that do.
// They leave a warm arena for the first frame. Takes a few frames' time, and at most 10 s.
absl::StatusOr<std::shared_ptr<Reservation>> MeasureAndAdmit(Core& core, const Requester& requester,
                                                             Target target,
                                                             std::span<const Shape> shapes,
                                                             std::span<const std::string> inputs);

}  // namespace nnmux
