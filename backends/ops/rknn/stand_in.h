#pragma once

#include "backends/ops/rknn/stand_in/services.h"
#include "base/status.h"

namespace nnmux::ops {

// Loads our librknnrt.so, for good, so that it serves the plugins that are loaded afterwards,
// whether they were linked with that library or not. `services` must live as long.
absl::Status LoadRknnStandIn(const RknnServices& services);

}  // namespace nnmux::ops
