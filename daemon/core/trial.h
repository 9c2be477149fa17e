#pragma once

#include <memory>
#include <span>
#include <string>

#include "daemon/core/inline_run.h"

namespace nnmux {

// Measures a frame of a periodic stream on these inputs, and asks the device to admit the stream.
// `trial` is a new run of that stream, with Target::is_trial. It is realtime work, like the frames
// that it stands for, but ranks behind all other, so a stream that does not fit disturbs none that
// do. Takes a few frames' time, and at most 10 s.
absl::StatusOr<std::shared_ptr<Reservation>> MeasureAndAdmit(Core& core, InlineRun& trial,
                                                             std::span<const Shape> shapes,
                                                             std::span<const std::string> inputs);

}  // namespace nnmux
